//! Differences in streamed and prepared transactions.
