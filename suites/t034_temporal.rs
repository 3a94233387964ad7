//! Tables with WITHOUT OVERLAPS keys under each replica identity.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
