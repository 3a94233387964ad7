//! Differences in when a publisher moves a transaction from memory to disk.

use subtap::prelude::*;

/// More changes than a publisher keeps in memory, or reads back at once. None of them is sent.
pub(crate) const BALLAST: &str =
    "SELECT count(pg_logical_emit_message(true, 'ballast', '')) FROM generate_series(1, 4100)";

/// Makes [`BALLAST`] spill. Before 13 the limit is a fixed number of changes.
pub(crate) fn spilling_early(publisher: NodeBuilder) -> NodeBuilder {
    if publisher.version().major() >= 13 {
        publisher.set("logical_decoding_work_mem", "64kB")
    } else {
        publisher
    }
}

/// From 18, large transactions are streamed by default.
pub(crate) fn unstreamed(feed: SubscriptionBuilder, subscriber: &Node) -> SubscriptionBuilder {
    if subscriber.version().major() >= 18 { feed.with("streaming", false) } else { feed }
}
