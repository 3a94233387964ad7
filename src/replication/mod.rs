//! Subscriptions in the trial's commit mode, and the waits on them.

mod builder;
mod subscription;
mod views;
mod waits;

pub use builder::SubscriptionBuilder;
pub use subscription::Subscription;
pub(crate) use views::{check_modes, replication_views};
