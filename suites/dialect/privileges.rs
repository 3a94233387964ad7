//! Differences in who may apply changes.

use subtap::prelude::*;

/// Lets the subscription connect without a password even if its owner is no superuser.
pub(crate) fn waive_password(subscriber: &Node, feed: SubscriptionBuilder) -> SubscriptionBuilder {
    if subscriber.version().major() >= 16 { feed.with("password_required", false) } else { feed }
}

/// The error of a worker whose owner has no rights to a table, unless nothing checks that.
pub(crate) fn refusal_of_an_outsider(
    subscriber: &Node,
    outsider: &str,
    table_owner: &str,
    table: &str,
) -> Option<String> {
    match subscriber.version().major() {
        16.. => Some(format!(r#"role "{outsider}" cannot SET ROLE to "{table_owner}""#)),
        15.. => Some(format!("permission denied for table {table}")),
        _ => None,
    }
}

/// Whether a worker restarts when its subscription's owner stops being a superuser.
pub(crate) fn demotion_restarts_the_worker(subscriber: &Node) -> bool {
    subscriber.version().major() >= 17
}
