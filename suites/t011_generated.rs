//! Generated columns on either side.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
