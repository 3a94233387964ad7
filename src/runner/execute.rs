//! Running one trial, from its empty directory to its outcome. Every front end comes here.

use std::sync::Arc;

use super::{Context, Job, Outcome, Servers, Status, panics};
use crate::error::{Error, Kind, Result};
use crate::interrupt;
use crate::modes::CommitMode;
use crate::node::{Conduct, Kept, Phase, Sandbox, Site, Terms, Usage, quote};
use crate::replication::check_modes;

/// A trial that fails with less space than this left is taken to have run out of it.
const NEARLY_FULL_BYTES: u64 = 16 << 20;

pub(crate) struct Runner {
    pub(crate) site: Arc<Site>,
    pub(crate) include_ignored: bool,
    pub(crate) frontend: Frontend,
    /// Shows a line of progress.
    pub(crate) notify: Arc<dyn Fn(&str) + Send + Sync>,
}

/// How the user started this run, and so would start one trial of it again.
pub(crate) enum Frontend {
    Command { program: String, options: Vec<String> },
    CargoTest,
}

/// The end of anything that ran on nodes of its own.
pub(crate) struct Execution<T> {
    /// A failure, with the logs and the kept directory.
    pub(crate) result: Result<T>,
    pub(crate) usage: Usage,
    pub(crate) kept: Option<Kept>,
}

impl Runner {
    /// An error is not the trial's failure but the end of the run.
    pub(crate) fn run(&self, job: &Job) -> Result<Outcome> {
        let (trial, case) = (job.trial, job.trial.case);
        let behaviours = case.behaviours_on(&job.servers);
        if let Some(skip) = case.skip_on(&job.servers, self.include_ignored) {
            let (status, usage) = (Status::Skipped(skip), Usage::default());
            return Ok(Outcome { trial, status, usage, behaviours, kept: None });
        }
        let name = trial.to_string();
        let terms = Terms {
            conduct: case.conduct,
            counters: job.counters.clone(),
            ..self.terms(&name, trial.mode)
        };
        let Execution { result, usage, kept } =
            self.execute(Some(&name), &job.servers, terms, async |cx| (case.body)(cx).await)?;
        let status = match result {
            Ok(()) => Status::Passed,
            Err(error) => Status::Failed(error.with("rerun", self.rerun(job)).to_string()),
        };
        Ok(Outcome { trial, status, usage, behaviours, kept })
    }

    /// Starts a pair once, so that what would fail every trial gives one message instead.
    /// Returns the time that making templates took.
    pub(crate) fn preflight(&self, servers: &Servers) -> Result<std::time::Duration> {
        self.site.check_server_is_reachable(&servers.subscriber)?;
        self.site.check_server_is_reachable(&servers.publisher)?;
        let counters = Some(self.site.create_dir("counters")?);
        let terms = Terms { counters, ..self.terms("the first start", CommitMode::Async) };
        let execution = self.execute(None, servers, terms, async |cx| cx.pair().await.map(drop))?;
        execution.result.map(|()| execution.usage.template).map_err(|error| {
            error.into_setup(
                "the server does not start",
                "correct what it complains of, which may come from --set, TEMP_CONFIG or \
                 PG_TEST_INITDB_EXTRA_OPTS",
            )
        })
    }

    pub(crate) fn terms(&self, name: &str, mode: CommitMode) -> Terms {
        let (notify, name) = (self.notify.clone(), name.to_owned());
        let on_slow = Box::new(move |what: &str| notify(&format!("slow: {name} {what}")));
        Terms { mode, conduct: Conduct::default(), counters: None, is_under_load: false, on_slow }
    }

    /// Runs `body` on this thread, which the servers' lives are tied to. Files are kept only if
    /// there is a name to keep them under.
    pub(crate) fn execute<T>(
        &self,
        name: Option<&str>,
        servers: &Servers,
        terms: Terms,
        body: impl AsyncFnOnce(&Context) -> Result<T>,
    ) -> Result<Execution<T>> {
        interrupt::check()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| {
            Error::setup(format!("cannot start a trial: {error}"), "lower -j, or raise ulimit -n")
        })?;
        let sandbox = Sandbox::create(&self.site, terms)?;
        let cx = Context { sandbox: sandbox.clone(), servers: servers.clone() };
        let result = panics::catch(|| {
            runtime.block_on(interrupt::unless_interrupted(async {
                let value = body(&cx).await?;
                let _phase = sandbox.clock.enter(Phase::Teardown);
                sandbox.check_alive()?;
                check_modes(&sandbox).await.map(|()| value)
            }))
        });

        let teardown = sandbox.clock.enter(Phase::Teardown);
        sandbox.stop_servers(result.is_ok() && sandbox.terms.counters.is_some());
        let result = add_logs(&sandbox, result).map_err(|error| self.put_down_to_the_run(error));
        let is_worth_keeping =
            result.as_ref().map_or_else(|e| !e.ends_run(), |_| self.site.options.keep_passed);
        let kept = name.filter(|_| is_worth_keeping).map(|name| sandbox.keep(name)).transpose();
        if !matches!(kept, Ok(Some(_))) {
            sandbox.discard();
        }
        sandbox.forget_nodes();
        drop(teardown);

        let result = match (result, &kept) {
            (Err(error), _) if error.ends_run() => return Err(error),
            (Err(error), Ok(Some(kept))) => Err(error
                .with("kept", kept.directory.display())
                .with("start", kept.start_command())),
            (result, Err(why)) => {
                let error = result.err().unwrap_or_else(|| Error::new("--keep failed"));
                Err(error.with("not kept", why.message()))
            }
            (result, Ok(_)) => result,
        };
        Ok(Execution { result, usage: sandbox.clock.usage(), kept: kept.ok().flatten() })
    }

    /// A trial that a signal or a full disk broke has not failed.
    fn put_down_to_the_run(&self, error: Error) -> Error {
        let report = error.to_string();
        let lack = report.lines().find(|line| line.contains("No space left on device"));
        let is_full =
            lack.is_some() || self.site.free_bytes().is_ok_and(|free| free < NEARLY_FULL_BYTES);
        match interrupt::check() {
            Err(interrupted) => interrupted,
            Ok(()) if error.ends_run() => error,
            Ok(()) if lack.is_some_and(|line| line.contains("shared memory")) => Error::setup(
                "the servers ran out of shared memory",
                "lower -j, or make room in /dev/shm (Docker: --shm-size)",
            )
            .with("seen", lack.unwrap_or_default().trim()),
            Ok(()) if is_full => Error::setup(
                format!("{} ran out of space", self.site.options.work_dir.display()),
                "free some, lower -j, or choose another directory with --work-dir",
            ),
            Ok(()) => error,
        }
    }

    fn rerun(&self, job: &Job) -> String {
        let Servers { publisher, subscriber } = &job.servers;
        let bin = |server: &crate::server::Installation| {
            quote(&server.bin.to_string_lossy()).into_owned()
        };
        let (trial, pg, publisher_pg) = (job.trial, bin(subscriber), bin(publisher));
        let is_ignored = job.trial.case.skip_on(&job.servers, false).is_some();
        let mut command = match &self.frontend {
            Frontend::CargoTest => format!("SUBTAP_PG={pg} cargo test -- --exact {trial}"),
            Frontend::Command { program, options } => {
                let mut words = vec![format!("{} {trial} --pg {pg}", quote(program))];
                words
                    .extend((publisher_pg != pg).then(|| format!("--publisher-pg {publisher_pg}")));
                words.extend(options.iter().map(|option| quote(option).into_owned()));
                words.join(" ")
            }
        };
        if is_ignored {
            command += " --include-ignored";
        }
        command
    }
}

/// A crash fails even a case whose checks all held.
fn add_logs<T>(sandbox: &Sandbox, mut result: Result<T>) -> Result<T> {
    let mut excerpts = Vec::new();
    for node in sandbox.nodes() {
        let review = node.review_log()?;
        excerpts.push((format!("{}.log", node.name()), review.excerpt()));
        if let Some(line) = review.crash {
            let crashed =
                || Error::of_kind(Kind::Check, format!("a process of {} crashed", node.name()));
            result = Err(result.err().unwrap_or_else(crashed).with("crash", line));
        }
    }
    excerpts.retain(|(_, excerpt)| !excerpt.is_empty());
    result.map_err(|error| {
        excerpts.into_iter().fold(error, |error, (name, text)| error.with(name, text))
    })
}
