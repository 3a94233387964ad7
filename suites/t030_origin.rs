//! The `origin` option: two-way replication, origin conflicts and warnings about copied data.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
