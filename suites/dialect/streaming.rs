//! Differences in streamed and prepared transactions.

use subtap::prelude::*;

/// Makes each change a chunk of its own, on the majors that can.
pub(crate) fn chunk_per_change(publisher: NodeBuilder) -> NodeBuilder {
    if publisher.version().major() >= 16 {
        publisher.set("debug_logical_replication_streaming", "immediate")
    } else {
        publisher
    }
}
