//! Streaming of large transactions that are still in progress, serial and parallel.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
