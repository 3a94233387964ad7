//! Turning outcomes and records into text, for people and for programs.

mod progress;
pub(crate) mod run;
mod table;

pub(crate) use progress::Progress;
pub(crate) use table::Table;
