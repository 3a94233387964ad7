//! Which subscriber index is used to find rows when the publisher's identity is FULL.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
