//! A table rewrite on the publisher.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
