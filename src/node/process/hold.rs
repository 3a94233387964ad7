//! Freezing one of a server's processes.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::error::{Result, located};
use crate::node::{Node, Probe};

/// How much longer than the look before it a look at frozen processes may take.
const LOOK_MARGIN: Duration = Duration::from_millis(100);

/// A query for the processes that `query` gives, while all of them rest. Stopped anywhere else,
/// one might hold a lock that every other process needs.
pub(crate) fn resting_processes(query: &str) -> String {
    format!(
        "SELECT unnest(array_agg(pid ORDER BY pid)) FROM pg_stat_get_activity(NULL) WHERE pid IN ({query}) \
         HAVING bool_and(coalesce(wait_event_type IN ('Activity', 'Client', 'Lock', 'IPC', 'Timeout') \
         AND wait_event <> 'SpinDelay', false))"
    )
}

impl Node {
    /// Suspends a process of this node until it is [released](Self::release), or the node stops or
    /// crashes. It first waits until the process is idle, or waits for a lock or a client.
    #[track_caller]
    pub fn hold(&self, pid: i32) -> impl Future<Output = Result> {
        located(async move {
            let (process, is_it) = (format!("process {pid}"), format!("pid = {pid}"));
            self.hold_all(
                &process,
                &format!("SELECT pid FROM pg_stat_get_activity(NULL) WHERE {is_it}"),
            )
            .await
            .map(drop)
        })
    }

    /// Lets a held process run again.
    pub fn release(&self, pid: i32) {
        self.sandbox().trace.note(self.name(), &format!("release process {pid}"));
        self.cluster().release(|held| held.as_raw() == pid, Signal::SIGCONT);
    }

    /// Suspends the WAL writer, so that asynchronous commits stay unflushed until the node stops,
    /// crashes or [releases](Self::release_wal_writer) it. The case must declare
    /// [`holds_wal_writer`](crate::Case::holds_wal_writer).
    #[track_caller]
    pub fn hold_wal_writer(&self) -> impl Future<Output = Result> {
        located(async {
            let declared = self.sandbox().trial.declared.holds_wal_writer;
            crate::ensure!(declared, "this case must declare holds_wal_writer()");
            let writer =
                "SELECT pid FROM pg_stat_get_activity(NULL) WHERE wait_event = 'WalWriterMain'";
            self.hold_all("the WAL writer", writer).await?;
            self.cluster().held_wal_writer.set(self.cluster().held.borrow().last().copied());
            Ok(())
        })
    }

    /// Lets a held WAL writer run again.
    pub fn release_wal_writer(&self) {
        if let Some(writer) = self.cluster().held_wal_writer.take() {
            self.release(writer.as_raw());
        }
    }

    /// Holds every process whose id the query gives, once there is one and all of them rest.
    pub(crate) async fn hold_all(&self, process: &str, query: &str) -> Result<Vec<i32>> {
        let query = resting_processes(query);
        let resting = async || -> Result<Vec<i32>> {
            self.rows(&query).await?.iter().map(|row| row.get(0)).collect()
        };
        let probe = async || {
            let start = Instant::now();
            let pids = resting().await?;
            let patience = 2 * start.elapsed() + LOOK_MARGIN;
            if pids.is_empty() {
                return Ok(Probe::seen("it is busy, or not there"));
            }
            for pid in pids.iter().copied().map(Pid::from_raw) {
                self.cluster().held.borrow_mut().push(pid);
                self.cluster().signal_child(pid, Signal::SIGSTOP);
            }
            // One may have woken meanwhile, and be frozen at a lock that this look needs.
            let mut look = std::pin::pin!(resting());
            let answer = tokio::time::timeout(patience, &mut look).await.ok().transpose()?;
            if answer.as_ref() == Some(&pids) {
                return Ok(Probe::Done(pids));
            }
            pids.iter().for_each(|pid| self.release(*pid));
            if answer.is_none() {
                look.await?;
            }
            Ok(Probe::seen("it is busy"))
        };
        let what = format!("{process} of {} to rest", self.name());
        self.traced(&format!("hold {process}"), self.poll(&what, probe)).await
    }
}
