//! Subscriptions in the trial's commit mode, and the waits on them.

mod audit;
mod builder;
mod subscription;
mod waits;

pub(crate) use audit::check_modes;
pub use builder::SubscriptionBuilder;
pub use subscription::Subscription;
