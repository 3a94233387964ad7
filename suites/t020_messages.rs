//! Logical decoding messages in pgoutput's output, read through the SQL slot functions.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
