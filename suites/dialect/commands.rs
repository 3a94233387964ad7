//! Differences in the commands and catalogs of subscriptions and slots.
