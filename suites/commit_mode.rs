//! What differs between synchronous and asynchronous apply, and what must not.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
