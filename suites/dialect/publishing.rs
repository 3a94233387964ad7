//! Differences in what publications send, and which indexes find the rows.
