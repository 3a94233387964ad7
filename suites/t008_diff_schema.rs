//! Subscriber tables whose columns differ from the publisher's.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
