//! Row filters on publications.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
