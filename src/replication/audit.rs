//! Checking at the end of a trial that it ran in the mode that its name says.

use crate::error::{Error, Result};
use crate::node::Sandbox;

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
