//! Materialized views under an all-tables publication.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
