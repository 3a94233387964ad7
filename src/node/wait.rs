//! The one loop behind every wait, and the deadline on every statement.

use std::time::{Duration, Instant};

use super::{Phase, Sandbox};
use crate::error::{Error, Result};

const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Half of `wal_writer_delay`, the shortest server timer that replication waits for.
const SHORTEST_STALL: Duration = Duration::from_millis(100);
const FIRST_SLOW_NOTICE: Duration = Duration::from_secs(10);

/// One look at the thing waited for.
pub(crate) enum Probe<T> {
    Done(T),
    /// Not yet; this is what there was to see.
    Seen(String),
}

impl<T> Probe<T> {
    pub(crate) fn seen(text: impl Into<String>) -> Self {
        Self::Seen(text.into())
    }
}

impl Probe<()> {
    pub(crate) fn done_if(done: bool, seen: impl FnOnce() -> String) -> Self {
        if done { Self::Done(()) } else { Self::Seen(seen()) }
    }
}

/// Growing with the time waited keeps the overshoot near 6%, and long waits nearly free.
pub(super) fn pause_after(waited: Duration) -> Duration {
    (waited / 16).clamp(Duration::from_micros(500), LONGEST_PAUSE)
}

pub(super) struct Deadline<'a> {
    sandbox: &'a Sandbox,
    what: &'a str,
    start: Instant,
    limit: Duration,
    next_notice: Duration,
}

impl Deadline<'_> {
    /// Starts the timeout only after a time that the step is meant to take.
    pub(super) fn after(self, expected: Duration) -> Self {
        Self { limit: self.limit + expected, next_notice: self.next_notice + expected, ..self }
    }

    /// A failure shows the labelled evidence.
    async fn check(&mut self, (label, evidence): (&str, &str)) -> Result {
        let (what, waited) = (self.what, self.start.elapsed());
        self.sandbox.check_alive().map_err(|error| {
            error.with("during", format!("the wait for {what}")).with(label, evidence)
        })?;
        if waited >= self.limit {
            let message =
                format!("timed out after {} s waiting for {what}", self.limit.as_secs_f64());
            let error = Error::new(message).with(label, evidence);
            return Err(Box::pin(self.sandbox.with_views(error)).await);
        }
        if waited >= self.next_notice {
            (self.sandbox.terms.on_slow)(&format!("has waited {} s for {what}", waited.as_secs()));
            self.next_notice *= 2;
        }
        Ok(())
    }

    /// Polls in the caller's phase.
    pub(super) async fn poll<T>(self, probe: impl AsyncFnMut() -> Result<Probe<T>>) -> Result<T> {
        Ok(self.run(probe).await?.0)
    }

    /// Polls as a wait for replication, which the trial's times show apart.
    pub(super) async fn wait<T>(self, probe: impl AsyncFnMut() -> Result<Probe<T>>) -> Result<T> {
        let clock = &self.sandbox.clock;
        let _phase = clock.enter(Phase::Waiting);
        let (value, stalled) = self.run(probe).await?;
        if stalled {
            clock.count_stall();
        }
        Ok(value)
    }

    /// Also says whether the wait stalled: nothing changed for a long time, both by the clock and
    /// in units of the quickest look, which is the measure of a slow machine.
    async fn run<T>(
        mut self,
        mut probe: impl AsyncFnMut() -> Result<Probe<T>>,
    ) -> Result<(T, bool)> {
        let (mut last_seen, mut last_change) = (String::new(), Instant::now());
        let (mut longest_quiet, mut quickest_look) = (Duration::ZERO, Duration::MAX);
        loop {
            let look = Instant::now();
            let seen = match probe().await? {
                Probe::Seen(seen) => seen,
                Probe::Done(value) => {
                    let stall = SHORTEST_STALL.max(quickest_look.saturating_mul(20));
                    return Ok((value, longest_quiet >= stall));
                }
            };
            quickest_look = quickest_look.min(look.elapsed());
            if seen != last_seen {
                (last_seen, last_change) = (seen, Instant::now());
            }
            longest_quiet = longest_quiet.max(last_change.elapsed());
            self.check(("last seen", &last_seen)).await?;
            tokio::time::sleep(pause_after(self.start.elapsed())).await;
        }
    }
}

impl Sandbox {
    pub(super) fn deadline<'a>(&'a self, what: &'a str) -> Deadline<'a> {
        let (start, limit) = (Instant::now(), self.site.options.timeout);
        Deadline { sandbox: self, what, start, limit, next_notice: FIRST_SLOW_NOTICE }
    }

    /// Waits for replication, or for anything else that a server does in the background.
    pub(crate) async fn poll<T>(
        &self,
        what: &str,
        mut probe: impl AsyncFnMut() -> Result<Probe<T>>,
    ) -> Result<T> {
        let start = Instant::now();
        let probe = async || {
            self.nudge_old_servers(start.elapsed()).await;
            probe().await
        };
        self.deadline(what).wait(probe).await
    }

    /// For a server to start, stop or reload.
    pub(super) fn control_deadline<'a>(&'a self, what: &'a str) -> Deadline<'a> {
        Deadline { limit: self.site.options.control_timeout, ..self.deadline(what) }
    }

    /// Runs a step that blocks, such as a statement, under the same rules as a wait.
    pub(super) async fn supervise<T>(
        &self,
        what: &str,
        evidence: (&str, &str),
        step: impl Future<Output = T>,
    ) -> Result<T> {
        let mut deadline = self.deadline(what);
        let mut step = std::pin::pin!(step);
        loop {
            match tokio::time::timeout(LONGEST_PAUSE, &mut step).await {
                Ok(value) => return Ok(value),
                Err(_) => deadline.check(evidence).await?,
            }
        }
    }
}
