//! Replication of TRUNCATE.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
