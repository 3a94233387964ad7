//! Error and conflict counters in `pg_stat_subscription_stats`.

use subtap::prelude::*;

pub(super) fn cases() -> Vec<Case> {
    vec![]
}
