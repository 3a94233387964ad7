//! Incoming rows that violate several unique indexes at once.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
