//! Differences in who may apply changes.
