//! Privileges needed to apply changes, and passwords for subscriptions that non-superusers own.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
