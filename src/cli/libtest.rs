//! The front end for `cargo test` and nextest, which take options from the environment.

use std::process::ExitCode;
use std::sync::{Arc, PoisonError, RwLock};

use libtest_mimic::{Arguments, Completion, Failed};

use super::explain;
use super::options::{ModeOption, NodeOptions, ServerOptions};
use crate::error::Result;
use crate::report::Progress;
use crate::runner::{Filter, Frontend, Job, Runner, Status, Suite, Trial, default_jobs};

/// The `main` of a test target with `harness = false`: each case in each mode is one test.
pub fn test_main(suites: Vec<Suite>) -> ExitCode {
    run(suites.leak(), Arguments::from_args()).unwrap_or_else(|error| explain(&error).into())
}

fn run(suites: &'static [Suite], mut args: Arguments) -> Result<ExitCode> {
    let mut trials = Trial::all(suites, ModeOption::default().modes()?)?;
    if args.exact {
        trials.retain(|trial| args.filter.as_ref().is_none_or(|name| *name == trial.to_string()));
    } else {
        // No match is no error here, since cargo hands the filter to every test target.
        let filter = args.filter.take().map(|text| Filter::from(&*text));
        let skips: Vec<_> = args.skip.drain(..).map(|text| Filter::from(&*text)).collect();
        trials.retain(|trial| filter.iter().all(|filter| filter.matches(trial)));
        trials.retain(|trial| !skips.iter().any(|skip| skip.matches(trial)));
    }

    if args.list || args.bench || trials.is_empty() {
        // nextest learns from the list what to skip. Without a server, every trial will say so.
        let servers = ServerOptions::default().find().ok();
        let entry = |trial: &Trial| {
            let skip = servers.as_ref().and_then(|servers| trial.case.skip_on(servers, false));
            libtest_mimic::Trial::test(trial.to_string(), || Ok(()))
                .with_ignored_flag(skip.is_some())
        };
        return Ok(libtest_mimic::run(&args, trials.iter().map(entry).collect()).exit_code());
    }

    let servers = ServerOptions::default().find()?;
    let runner =
        NodeOptions::default().runner(args.include_ignored || args.ignored, &Progress::new())?;
    let runner = Runner { frontend: Frontend::CargoTest, ..runner };
    runner.preflight(&servers)?;
    let threads = std::env::var("RUST_TEST_THREADS").ok().and_then(|count| count.parse().ok());
    args.test_threads = args.test_threads.or(threads).or_else(|| Some(default_jobs(&runner.site)));

    let runner = Arc::new(RwLock::new(runner));
    let test = |trial: Trial| {
        let (runner, job) = (runner.clone(), Job::new(trial, &servers));
        // Without the flag the trial runs, and gives the reason if it is skipped.
        let is_flagged = args.ignored && trial.case.skip_on(&servers, false).is_some();
        libtest_mimic::Trial::ignorable_test(trial.to_string(), move || run_trial(&runner, &job))
            .with_ignored_flag(is_flagged)
    };
    Ok(libtest_mimic::run(&args, trials.into_iter().map(test).collect()).exit_code())
}

fn run_trial(runner: &RwLock<Runner>, job: &Job) -> Result<Completion, Failed> {
    let outcome = runner.read().unwrap_or_else(PoisonError::into_inner).run(job);
    let outcome = outcome.unwrap_or_else(|error| {
        // libtest-mimic cannot be told to stop. The lock waits for the other trials' teardown.
        let runner = runner.write().unwrap_or_else(PoisonError::into_inner);
        runner.site.remove();
        std::process::exit(explain(&error).into())
    });
    match (outcome.status, outcome.kept) {
        (Status::Passed, None) => Ok(Completion::Completed),
        (Status::Passed, Some(kept)) => {
            super::output::note(&format!("kept {}", kept.directory.display()));
            Ok(Completion::Completed)
        }
        (Status::Skipped(reason), _) => Ok(Completion::ignored_with(reason)),
        (Status::Failed(report), _) => Err(report.into()),
    }
}
