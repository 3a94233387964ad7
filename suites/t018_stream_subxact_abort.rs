//! Rollbacks inside and of streamed transactions.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
