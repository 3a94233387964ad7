//! Replication of prepared transactions with the `two_phase` option.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
