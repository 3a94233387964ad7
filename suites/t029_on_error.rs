//! The `disable_on_error` option and skipping a failed transaction by LSN.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
