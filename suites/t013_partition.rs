//! Partitioned tables, published by leaf and by root.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
