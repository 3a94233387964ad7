//! Column additions inside streamed and unstreamed transactions.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
