//! Subscription and publication commands issued while replication runs.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
