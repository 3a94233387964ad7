//! Running one trial, from its empty directory to its outcome. Every front end comes here.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::capacity::system_v_remedy;
use super::{Artifacts, Context, ExpectedFailures, Job, Outcome, Servers, Status, panics};
use crate::catalogue::{self, Entry};
use crate::disk::FlushTime;
use crate::error::{Error, Kind, Result};
use crate::failure::{Cause, Failure, Signature};
use crate::interrupt;
use crate::modes::CommitMode;
use crate::node::{CoreDump, Kept, Phase, Sandbox, TrialOptions, Usage, Workspace};
use crate::replication::{WAIT_HOOKS, audit};
use crate::server::Version;

/// The first failure of each signature keeps its data directories, up to this many in a run, and
/// so do as many that have dumped a core.
const MOST_FAILURES_WITH_DATA: usize = 5;

type Notify = Arc<dyn Fn(&str) + Send + Sync>;

pub(crate) struct Runner {
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) include_ignored: bool,
    pub(crate) expected_failures: ExpectedFailures,
    pub(crate) artifacts: Option<Artifacts>,
    /// Shows a line of progress.
    pub(crate) notify: Notify,
    kept_with_data: Mutex<HashSet<Signature>>,
    kept_cores: AtomicUsize,
    pub(super) unknown_majors: Mutex<HashSet<u32>>,
}

/// The end of anything that ran on nodes of its own.
pub(crate) struct Execution<T> {
    /// A failure, with the logs and the kept directory.
    pub(crate) result: Result<T>,
    pub(crate) usage: Usage,
    pub(crate) kept: Option<Kept>,
    /// The flush at which a node lost its power, in words.
    pub(crate) power_failure: Option<String>,
}

/// How the files of an execution are kept.
#[derive(Clone, Copy)]
pub(crate) struct Keeping<'a> {
    pub(crate) name: &'a str,
    /// Such a failure gets no data directories unless `--keep` asks.
    pub(crate) is_foreseen: &'a dyn Fn(&Failure) -> bool,
}

impl Runner {
    pub(crate) fn new(workspace: Workspace, include_ignored: bool, notify: Notify) -> Self {
        Self {
            workspace: Arc::new(workspace),
            include_ignored,
            expected_failures: ExpectedFailures::default(),
            artifacts: None,
            notify,
            kept_with_data: Mutex::default(),
            kept_cores: AtomicUsize::new(0),
            unknown_majors: Mutex::default(),
        }
    }

    /// An error is not the trial's failure but the end of the run.
    pub(crate) fn run(&self, job: &Job) -> Result<Outcome> {
        interrupt::check()?;
        let (trial, case) = (job.trial, job.trial.case);
        let outcome = |status, usage, kept| {
            let (servers, behaviours) = (job.servers.clone(), case.behaviours_on(&job.servers));
            Ok(Outcome {
                trial,
                servers,
                flush_time: self.flush_time_of(job),
                status,
                usage,
                behaviours,
                kept,
            })
        };
        if let Some(skip) = case.skip_on(&job.servers, self.include_ignored) {
            return outcome(Status::Skipped(skip), Usage::default(), None);
        }
        match self.run_case(job, true) {
            Ok(Execution { result, usage, mut kept, .. }) => {
                let expected = &self.expected_failures;
                let status = match result.map_err(Error::into_failure) {
                    Ok(()) => expected
                        .surprise(&trial)
                        .map_or(Status::Passed, |it| Status::Failed(it.into())),
                    Err(mut failure) => {
                        if let Some((artifacts, kept)) = self.artifacts.as_ref().zip(kept.as_ref())
                        {
                            artifacts.save(kept, &mut failure);
                        }
                        if expected.cover(&trial, &failure) {
                            if !self.workspace.options.keep_passed {
                                kept.take().iter().try_for_each(Kept::remove)?;
                                failure.evidence.retain(|(label, _)| label != "kept");
                            }
                            Status::FailedAsExpected(failure.into())
                        } else {
                            expected.explain(&trial, &mut failure);
                            Status::Failed(failure.into())
                        }
                    }
                };
                outcome(status, usage, kept)
            }
            Err(error) if matches!(error.kind(), Kind::Interrupted(_)) => {
                outcome(Status::Interrupted(error.to_string()), Usage::default(), None)
            }
            Err(error) => Err(error),
        }
    }

    /// Runs a trial that is not skipped, and keeps nothing of it.
    pub(crate) fn try_out(&self, job: &Job) -> Result<Option<Failure>> {
        Ok(self.run_case(job, false)?.result.err().map(Error::into_failure))
    }

    fn run_case(&self, job: &Job, keeps: bool) -> Result<Execution<()>> {
        let (trial, name) = (job.trial, job.trial.to_string());
        let options = || TrialOptions {
            name: Some(name.clone()),
            declared: trial.case.declared,
            counters: job.counters.clone(),
            hang_limit: job.hang_limit,
            flush_time: self.flush_time_of(job),
            counts_flushes: job.counts_flushes,
            ..self.trial_options(&name, trial.mode)
        };
        let is_foreseen = &|failure: &Failure| self.expected_failures.cover(&trial, failure);
        let (keeping, tolerated) =
            (keeps.then_some(Keeping { name: &name, is_foreseen }), &trial.case.tolerated);
        self.sweep(keeping, &job.servers, tolerated, options, async |cx| {
            (trial.case.body)(cx).await
        })
    }

    /// Runs `body` once, unless it has the power fail at each flush in turn. It then runs until it
    /// fails with none of the `tolerated` bugs, or no flush is left.
    pub(crate) fn sweep(
        &self,
        keeping: Option<Keeping<'_>>,
        servers: &Servers,
        tolerated: &[String],
        options: impl Fn() -> TrialOptions,
        body: impl AsyncFn(&Context) -> Result,
    ) -> Result<Execution<()>> {
        let tolerated_in = |failure: &Failure| {
            let mut entries = tolerated.iter().filter_map(|id| catalogue::find(id).ok());
            entries
                .find(|it| it.bug.presence_on(servers.versions()).is_some() && it.explains(failure))
        };
        let is_foreseen = &|failure: &Failure| {
            keeping.is_some_and(|it| (it.is_foreseen)(failure)) || tolerated_in(failure).is_some()
        };
        let (mut usage, mut spared_flushes) = (Usage::default(), 0);
        loop {
            let keeping = keeping.map(|it| Keeping { is_foreseen, ..it });
            let options = TrialOptions { spared_flushes, ..options() };
            let run = self.execute_keeping(keeping, servers, options, async |cx| {
                body(cx).await?;
                cx.sandbox.sweep.check(spared_flushes)
            })?;
            usage.add(run.usage);
            let Some(place) = &run.power_failure else { return Ok(Execution { usage, ..run }) };
            if let Err(error) = &run.result {
                let Some(Entry { id, .. }) = tolerated_in(error.failure()) else {
                    return Ok(Execution { usage, ..run });
                };
                if let Some(Keeping { name, .. }) = keeping {
                    (self.notify)(&format!("note: {name} tolerates the known bug {id}: {place}"));
                }
            }
            // The last run stands for all.
            run.kept.iter().try_for_each(Kept::remove)?;
            spared_flushes += 1;
        }
    }

    fn flush_time_of(&self, job: &Job) -> Option<FlushTime> {
        job.flush_time.or(self.workspace.options.flush_times.first().copied())
    }

    pub(crate) fn trial_options(&self, name: &str, mode: CommitMode) -> TrialOptions {
        let (notify, name) = (self.notify.clone(), name.to_owned());
        let on_slow = Box::new(move |what: &str| notify(&format!("slow: {name} {what}")));
        let flush_time = self.workspace.options.flush_times.first().copied();
        TrialOptions { mode, on_slow, flush_time, ..TrialOptions::plain(&WAIT_HOOKS) }
    }

    /// Runs `body` on this thread, which the servers' lives are tied to. Files are kept, and the
    /// trace shown, only if there is a name for them.
    pub(crate) fn execute<T>(
        &self,
        name: Option<&str>,
        servers: &Servers,
        options: TrialOptions,
        body: impl AsyncFnOnce(&Context) -> Result<T>,
    ) -> Result<Execution<T>> {
        let keeping = name.map(|name| Keeping { name, is_foreseen: &|_| false });
        self.execute_keeping(keeping, servers, options, body)
    }

    /// The name for work whose failures are not kept, if `--keep` or `--trace` asks for more.
    pub(crate) fn name_if_asked<'a>(&self, name: &'a str) -> Option<&'a str> {
        let options = &self.workspace.options;
        (options.keep_passed || options.shows_trace).then_some(name)
    }

    fn execute_keeping<T>(
        &self,
        keeping: Option<Keeping<'_>>,
        servers: &Servers,
        options: TrialOptions,
        body: impl AsyncFnOnce(&Context) -> Result<T>,
    ) -> Result<Execution<T>> {
        interrupt::check()?;
        let runtime = crate::node::runtime()?;
        let sandbox = Sandbox::create(&self.workspace, options)?;
        let cx = Context { sandbox: sandbox.clone(), servers: servers.clone() };
        let result = panics::catch(|| {
            runtime.block_on(interrupt::unless_interrupted(async {
                let value = match body(&cx).await {
                    // The slots' and the origins' positions are usually the cause.
                    Err(error) if matches!(error.failure().cause, Cause::WrongRows { .. }) => {
                        return Err(sandbox.describe_nodes(error).await);
                    }
                    result => result?,
                };
                let _phase = sandbox.clock.enter(Phase::Teardown);
                sandbox.check_health()?;
                sandbox.trace.muted(audit(&sandbox)).await.map(|()| value)
            }))
        });

        let teardown = sandbox.clock.enter(Phase::Teardown);
        let power_failure = sandbox.sweep.failure();
        let add_place =
            |error| power_failure.iter().fold(error, |it: Error, place| it.with("power", place));
        let result = sandbox.tear_down(result).map_err(add_place);
        let result = self.unless_run_is_broken(&sandbox, servers, result);
        if let Some(Keeping { name, .. }) = keeping.filter(|_| self.workspace.options.shows_trace) {
            let build = servers.name();
            (self.notify)(&format!("trace of {name} on {build}:\n{}", sandbox.trace));
        }
        let (result, kept) = self.keep_or_discard(&sandbox, keeping, result);
        drop(teardown);
        match result {
            Err(error) if error.ends_run() => Err(error),
            result => {
                let result = result
                    .map_err(|error| error.map_failure(|failure| note_wording(failure, servers)));
                Ok(Execution { result, usage: sandbox.usage(), kept, power_failure })
            }
        }
    }

    /// A trial that a signal, a full disk or a new installation has met says nothing of the server.
    fn unless_run_is_broken<T>(
        &self,
        sandbox: &Sandbox,
        servers: &Servers,
        result: Result<T>,
    ) -> Result<T> {
        servers.both().into_iter().try_for_each(|server| server.check_unchanged())?;
        let Err(error) = result else { return result };
        if let Err(interrupted) = interrupt::check() {
            return Err(sandbox
                .trace
                .unfinished()
                .into_iter()
                .fold(interrupted, |error, step| error.with("during", step)));
        }
        let text = error.to_string();
        let lacks_system_v = text.contains("No space left on device")
            && ["call was semget(", "call was shmget("].iter().any(|call| text.contains(call));
        // The server removes a segment that did not fit, which can free much of the room again.
        let lacked_room_for_a_segment =
            |line: &str| line.contains("pg_dynshmem/") && line.contains("No space left on device");
        Err(if self.workspace.is_nearly_full() || text.lines().any(lacked_room_for_a_segment) {
            let cause =
                format!("{} ran out of space", self.workspace.options.trials_dir().display());
            error.into_setup(
                cause,
                "free some, lower -j, or choose another directory with --work-dir",
            )
        } else if lacks_system_v {
            error.into_setup("the kernel has too few of System V's objects", system_v_remedy())
        } else {
            error
        })
    }

    fn keep_or_discard<T>(
        &self,
        sandbox: &Sandbox,
        keeping: Option<Keeping<'_>>,
        result: Result<T>,
    ) -> (Result<T>, Option<Kept>) {
        let options = &self.workspace.options;
        let is_worth_keeping = match result.as_ref().map_err(Error::kind) {
            Ok(_) | Err(Kind::Interrupted(_)) => options.keep_passed,
            Err(kind) => kind == Kind::Check,
        };
        let Some(Keeping { name, is_foreseen }) = keeping.filter(|_| is_worth_keeping) else {
            sandbox.discard();
            return (result, None);
        };
        let core = sandbox.core_dump();
        let news = result.as_ref().err().map(Error::failure).filter(|it| !is_foreseen(it));
        let is_first = news.is_some_and(|failure| self.is_first_of_its_kind(failure));
        let is_early_core = core.is_some()
            && news.is_some()
            && self.kept_cores.fetch_add(1, Ordering::Relaxed) < MOST_FAILURES_WITH_DATA;
        let kept = match sandbox.keep(name, is_first || is_early_core || options.keep_passed) {
            Ok(kept) => kept,
            Err(why) => {
                sandbox.discard();
                let error = result.err().unwrap_or_else(|| Error::new("--keep failed"));
                return (Err(error.with("not kept", why.message())), None);
            }
        };
        if let (Err(error), Some(start)) = (&result, kept.start_command())
            && error.ends_run()
        {
            (self.notify)(&format!("kept {}\n  start:  {start}", kept.directory.display()));
        }
        let explain = |mut failure: Failure| {
            match core {
                Some(core) if kept.has_data => {
                    core.explain(&kept.directory, options.control_timeout, &mut failure)
                }
                None if matches!(failure.cause, Cause::Crash(_)) => {
                    CoreDump::explain_absence(&mut failure)
                }
                _ => {}
            }
            failure.add("kept", kept.directory.display());
            kept.start_command().into_iter().for_each(|command| failure.add("start", command));
            failure
        };
        (result.map_err(|error| error.map_failure(explain)), Some(kept))
    }

    /// Removes the files of a failure that has turned out to be no news, unless `--keep` asks for
    /// them. Another failure can then keep its data instead.
    pub(crate) fn dismiss(&self, outcome: &mut Outcome) -> std::io::Result<()> {
        let Some(kept) = outcome.kept.take_if(|_| !self.workspace.options.keep_passed) else {
            return Ok(());
        };
        if let Status::Failed(failure) = &mut outcome.status {
            failure.evidence.retain(|(label, _)| label != "kept" && label != "start");
            if kept.has_data {
                let mut seen = self.kept_with_data.lock().unwrap_or_else(PoisonError::into_inner);
                seen.remove(&failure.signature());
            }
        }
        kept.remove()
    }

    fn is_first_of_its_kind(&self, failure: &Failure) -> bool {
        let mut seen = self.kept_with_data.lock().unwrap_or_else(PoisonError::into_inner);
        seen.len() < MOST_FAILURES_WITH_DATA && seen.insert(failure.signature())
    }
}

fn note_wording(mut failure: Failure, servers: &Servers) -> Failure {
    let unknown = servers.both().into_iter().find(|server| !server.version.is_known());
    if let Some(server) = unknown.filter(|_| failure.may_be_wording) {
        let (major, newest) = (server.version.major(), Version::NEWEST_MAJOR);
        failure.add("note", format!("this may be only a matter of wording: the cases know PostgreSQL up to {newest}, not {major}"));
    }
    failure
}
