//! Row lookup under a nondeterministic collation.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
