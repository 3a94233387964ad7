//! Adding publications to and removing them from a subscription, and a publication that does not exist yet.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
