//! How a subscriber reports a change that it cannot apply as sent.

use subtap::prelude::*;

/// Whether conflicts are logged with their kind and rows, and counted in the statistics.
pub(crate) fn are_reported(subscriber: &Node) -> bool {
    subscriber.version().major() >= 18
}

/// The `log_min_messages` at which a change whose row is missing leaves a trace.
pub(crate) fn level_for_missing_rows(subscriber: &NodeBuilder) -> &'static str {
    if subscriber.version().major() >= 18 { "warning" } else { "debug1" }
}

/// Those of these columns of `pg_stat_subscription_stats` that the subscriber has.
pub(crate) fn existing_counters<'a>(subscriber: &Node, columns: &[&'a str]) -> Vec<&'a str> {
    let exists = |column: &&str| are_reported(subscriber) || !column.starts_with("confl_");
    columns.iter().copied().filter(exists).collect()
}

/// An incoming row whose `id`, the primary key, a local row has already.
pub(crate) struct Clash<'a> {
    pub(crate) table: &'a str,
    /// `INSERT` or `UPDATE`.
    pub(crate) operation: &'a str,
    pub(crate) id: i32,
    pub(crate) local_row: &'a str,
    /// Who wrote the local row, such as `locally`. Needs `track_commit_timestamp`.
    pub(crate) modified: &'a str,
    pub(crate) remote_row: &'a str,
}

impl Clash<'_> {
    /// A log pattern for the error and its detail, to the end of the line.
    pub(crate) fn pattern(&self, subscriber: &Node) -> String {
        let Self { table, id, modified, .. } = self;
        let key = format!(r"Key \(id\)=\({id}\)");
        if !are_reported(subscriber) {
            return format!(
                "ERROR:  duplicate key value violates unique constraint \"{table}_pkey\"\n\
                .*DETAIL:  {key} already exists.*"
            );
        }
        let kind = self.operation.to_lowercase();
        let (local, remote) = (regex::escape(self.local_row), regex::escape(self.remote_row));
        format!(
            "ERROR:  conflict detected on relation \"public.{table}\": conflict={kind}_exists\n\
            .*DETAIL:  Key already exists in unique index \"{table}_pkey\", \
            modified {modified} in transaction \\d+ at \\d{{4}}-.*\n\
            \t{key}; existing local row {local}; remote row {remote}.*"
        )
    }
}
