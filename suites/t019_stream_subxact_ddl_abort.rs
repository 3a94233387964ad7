//! Schema changes that are rolled back inside a streamed transaction.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
