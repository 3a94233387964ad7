//! The result of `run`, as a table and as JSON.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::Table;
use crate::modes::CommitMode;
use crate::node::Options;
use crate::runner::{Outcome, Servers, Status, proven};

pub(crate) struct RunReport<'a> {
    /// In the suites' order.
    pub(crate) outcomes: &'a [Outcome],
    pub(crate) servers: &'a Servers,
    pub(crate) options: &'a Options,
    pub(crate) jobs: usize,
    pub(crate) elapsed: Duration,
}

/// Each failed trial's name and report.
pub(crate) fn failures<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> String {
    let failure =
        |outcome: &Outcome| Some(format!("FAILED {}\n{}\n\n", outcome.trial, outcome.failure()?));
    outcomes.into_iter().filter_map(failure).collect()
}

pub(super) fn count(outcomes: &[Outcome], word: &str) -> usize {
    outcomes.iter().filter(|outcome| outcome.status.word() == word).count()
}

fn in_mode(outcomes: &[Outcome], mode: CommitMode) -> impl Iterator<Item = &Outcome> + Clone {
    outcomes.iter().filter(move |outcome| outcome.trial.mode == mode)
}

impl RunReport<'_> {
    pub(super) fn suites(&self) -> impl Iterator<Item = (&'static str, &[Outcome])> {
        let suites = self.outcomes.chunk_by(|a, b| a.trial.suite.name == b.trial.suite.name);
        suites.map(|outcomes| (outcomes[0].trial.suite.name, outcomes))
    }

    pub(crate) fn pretty(&self) -> String {
        let mut text = failures(self.outcomes);
        let mut skipped = BTreeMap::<_, Vec<_>>::new();
        for outcome in self.outcomes {
            if let Status::Skipped(reason) = &outcome.status {
                skipped.entry(reason.to_string()).or_default().push(outcome.trial);
            } else if let Some(kept) = outcome.kept.as_ref().filter(|_| outcome.passed()) {
                text += &format!(
                    "kept {}\n  start:  {}\n",
                    kept.directory.display(),
                    kept.start_command()
                );
            }
        }
        for (reason, trials) in &skipped {
            let mut suites: Vec<_> = trials.iter().map(|trial| trial.suite.name).collect();
            suites.dedup();
            let place = if suites.len() > 3 {
                format!("{} suites", suites.len())
            } else {
                suites.join(", ")
            };
            text += &format!("skipped {} in {place}: {reason}\n", trials.len());
        }
        if !text.is_empty() && !text.ends_with("\n\n") {
            text.push('\n');
        }

        let mut table =
            Table::new(["suite", "async", "time", "behaviours", "sync", "time", "behaviours"]);
        for (name, outcomes) in self.suites().chain([("total", self.outcomes)]) {
            let cells = CommitMode::BOTH.into_iter().flat_map(|mode| mode_cells(outcomes, mode));
            table.push([name.to_owned()].into_iter().chain(cells));
        }
        text += &table.text();
        if self.outcomes.iter().any(|o| !o.trial.case.is_timed() && o.passed()) {
            text += "The times leave out cases that switch modes or hold the WAL writer.\n";
        }

        let (Servers { publisher, subscriber }, Options { wait, fsync, .. }) =
            (self.servers, self.options);
        text += &format!("\nPostgreSQL {}", subscriber.version);
        if publisher.bin != subscriber.bin {
            text += &format!(", publisher {}", publisher.version);
        }
        let (seconds, jobs) = (self.elapsed.as_secs_f64(), self.jobs);
        text += &format!(", wait {wait}, fsync {fsync}: {seconds:.2} s at -j {jobs}\n");
        let [passed, failed, skipped] =
            ["passed", "failed", "skipped"].map(|word| count(self.outcomes, word));
        text + &format!("{passed} passed, {failed} failed, {skipped} skipped\n")
    }

    pub(crate) fn json(&self) -> String {
        let trial = |outcome: &Outcome| {
            let mut fields = json!({
                "name": outcome.trial.to_string(),
                "suite": outcome.trial.suite.name,
                "mode": outcome.trial.mode,
                "status": outcome.status.word(),
                "seconds": outcome.seconds(),
                "behaviours": outcome.behaviours,
            });
            match &outcome.status {
                Status::Passed => {}
                Status::Failed(report) => fields["failure"] = json!(report),
                Status::Skipped(reason) => fields["reason"] = json!(reason.to_string()),
            }
            if let Some(kept) = &outcome.kept {
                fields["kept"] = json!(kept.directory.to_string_lossy());
            }
            fields
        };
        let report = json!({
            "server": self.servers.subscriber.version.to_string(),
            "publisher": self.servers.publisher.version.to_string(),
            "wait": self.options.wait,
            "fsync": self.options.fsync,
            "jobs": self.jobs,
            "seconds": self.elapsed.as_secs_f64(),
            "passed": count(self.outcomes, "passed"),
            "failed": count(self.outcomes, "failed"),
            "skipped": count(self.outcomes, "skipped"),
            "proven": {
                "async": proven(in_mode(self.outcomes, CommitMode::Async)),
                "sync": proven(in_mode(self.outcomes, CommitMode::Sync)),
            },
            "trials": self.outcomes.iter().map(trial).collect::<Value>(),
        });
        format!("{report:#}\n")
    }
}

/// Passed trials out of those that ran, the sum of their times, and the behaviours proven.
fn mode_cells(outcomes: &[Outcome], mode: CommitMode) -> [String; 3] {
    let ran =
        in_mode(outcomes, mode).filter(|outcome| !matches!(outcome.status, Status::Skipped(_)));
    if ran.clone().next().is_none() {
        return ["-", "-", "-"].map(String::from);
    }
    let passed = ran.clone().filter(|outcome| outcome.passed()).count();
    let timed = ran.clone().filter(|outcome| outcome.trial.case.is_timed());
    let seconds = timed.map(|outcome| outcome.usage.wall()).sum::<Duration>().as_secs_f64();
    [
        format!("{passed}/{}", ran.clone().count()),
        format!("{seconds:.2} s"),
        proven(ran).len().to_string(),
    ]
}
