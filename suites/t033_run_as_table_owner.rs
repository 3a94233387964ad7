//! The `run_as_owner` option.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
