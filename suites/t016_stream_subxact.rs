//! Streamed transactions that contain subtransactions.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
