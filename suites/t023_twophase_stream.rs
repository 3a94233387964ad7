//! Prepared transactions that are streamed, serial and parallel.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
