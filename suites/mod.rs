//! The cases. They use only subtap's public API, as any other crate's would.

mod dialect;
mod support;

mod t001_rep_changes;
mod t002_types;
mod t003_constraints;
mod t004_sync;
mod t005_encoding;

use subtap::Suite;

/// A module's cases under its name, with its file as the source for the fingerprint.
macro_rules! suite {
    ($module:ident) => {
        Suite::new(stringify!($module), $module::cases())
            .source(include_str!(concat!(stringify!($module), ".rs")))
    };
}

pub(crate) fn all() -> Vec<Suite> {
    vec![
        suite!(t001_rep_changes),
        suite!(t002_types),
        suite!(t003_constraints),
        suite!(t004_sync),
        suite!(t005_encoding),
    ]
}
