//! Prepared transactions through a chain of two subscriptions, with and without streaming.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
