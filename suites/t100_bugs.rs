//! Regression scenarios for past bugs; they are independent of one another.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
