//! What the catalogs say about replication at the end of a trial.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::node::{Node, Sandbox};

/// Each with columns that every major has.
const VIEWS: &[(&str, &str)] = &[
    (
        "pg_stat_replication",
        "pid, application_name, state, sent_lsn, flush_lsn, replay_lsn, sync_state",
    ),
    ("pg_replication_slots", "slot_name, active_pid, restart_lsn, confirmed_flush_lsn"),
    ("pg_subscription", "subname, subenabled, subslotname, subsynccommit, subpublications"),
    ("pg_stat_subscription", "subname, pid, relid, received_lsn"),
    ("pg_subscription_rel", "srsubid, srrelid::regclass, srsubstate, srsublsn"),
    ("pg_replication_origin_status", "external_id, remote_lsn, local_lsn"),
    ("pg_stat_activity WHERE wait_event_type = 'Lock'", "pid, backend_type, wait_event, query"),
];

/// A server that made a wait time out may not answer at all.
const PATIENCE: Duration = Duration::from_secs(10);

/// The views that have rows, on a new session since the node's own may be the one that hangs.
pub(crate) async fn replication_views(node: &Node) -> String {
    let mut lines = Vec::new();
    let session = node.connect();
    let read = async {
        lines.push(session.value("SELECT 'WAL inserted up to ' || pg_current_wal_insert_lsn() WHERE NOT pg_is_in_recovery() UNION SELECT 'in recovery' WHERE pg_is_in_recovery()").await?);
        for (view, columns) in VIEWS {
            let rows = session.rows(&format!("SELECT {columns} FROM {view} LIMIT 20")).await?;
            if !rows.is_empty() {
                lines.push(format!("{view} ({columns})"));
                lines.extend(rows.iter().map(|row| format!("  {row}")));
            }
        }
        Ok::<_, Error>(())
    };
    match tokio::time::timeout(PATIENCE, read).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => lines.push(error.message().to_owned()),
        Err(_) => lines.push("no answer".to_owned()),
    }
    lines.join("\n")
}

/// Catches a subscription that SQL created or altered behind the builder's back.
pub(crate) async fn check_modes(sandbox: &Sandbox) -> Result {
    let mode = sandbox.terms.mode;
    if sandbox.terms.conduct.switches_mode {
        return Ok(());
    }
    let strays =
        format!("SELECT subname FROM pg_subscription WHERE subsynccommit <> '{}'", mode.setting());
    for node in sandbox.nodes().iter().filter(|node| node.cluster().is_running()) {
        if let Some(name) = node.rows(&strays).await?.first() {
            let message =
                format!("the subscription {name} on {} is not in {mode} mode", node.name());
            return Err(Error::new(message)
                .with("remedy", "create it with subscribe(), or declare switches_mode()"));
        }
    }
    Ok(())
}
