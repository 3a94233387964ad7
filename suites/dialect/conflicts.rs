//! How a subscriber reports a change that it cannot apply as sent.

use subtap::prelude::*;

/// Whether conflicts are logged with their kind and rows, and counted in the statistics.
pub(crate) fn are_reported(subscriber: &Node) -> bool {
    subscriber.version().major() >= 18
}

/// The `log_min_messages` at which a change whose row is missing leaves a trace.
pub(crate) fn level_for_missing_rows(subscriber: &NodeBuilder) -> &'static str {
    if subscriber.version().major() >= 18 { "warning" } else { "debug1" }
}
