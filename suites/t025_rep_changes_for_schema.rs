//! Publications of all tables in a schema.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
