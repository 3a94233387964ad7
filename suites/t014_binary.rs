//! Subscriptions with the `binary` option.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
