//! `subtap run`.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

use clap::ValueEnum;

use super::Verdict;
use super::options::{NodeOptions, Selection, ServerOptions, job_count};
use super::output::{self, Destination};
use crate::error::Result;
use crate::report::Progress;
use crate::report::run::{RunReport, failures};
use crate::runner::{Job, Suite, default_jobs};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Trials to run at once [default: four a core, as memory and disk allow]
    #[arg(short, long, value_name = "N", value_parser = job_count)]
    jobs: Option<usize>,
    /// Start no more trials after a failure
    #[arg(long)]
    fail_fast: bool,
    /// Run every trial this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    repeat: u16,
    /// The form of the result
    #[arg(long, ignore_case = true, default_value = "pretty")]
    format: Format,
    /// Write the result to this file; the table still goes to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    servers: ServerOptions,
    #[command(flatten)]
    nodes: NodeOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Pretty,
    Json,
    Tap,
    Junit,
}

pub(super) fn run(suites: &'static [Suite], args: Args) -> Result<Verdict> {
    let start = Instant::now();
    let trials = args.selection.trials(suites)?;
    let destination = Destination::check(args.output)?;
    let servers = args.servers.find()?;
    let progress = Progress::new();
    let runner = args.nodes.runner(args.selection.include_ignored, &progress)?;
    runner.preflight(&servers)?;

    let width = args.jobs.unwrap_or_else(|| default_jobs(&runner.site));
    let mut order: Vec<_> = (0..trials.len()).collect();
    order.sort_by_key(|&position| width > 1 && !trials[position].case.is_slow);
    let order = order.repeat(args.repeat.into());
    let jobs: Vec<_> = order.iter().map(|&position| Job::new(trials[position], &servers)).collect();

    let mut outcomes = Vec::new();
    progress.begin(jobs.len());
    let ending = runner.run_all(&jobs, width, |index, outcome| {
        progress.step(&progress.describe(&outcome));
        let is_enough = args.fail_fast && outcome.failure().is_some();
        outcomes.push((order[index], outcome));
        if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    progress.finish();
    outcomes.sort_by_key(|(position, _)| *position);
    let outcomes: Vec<_> = outcomes.into_iter().map(|(_, outcome)| outcome).collect();
    if let Err(error) = ending {
        // No totals, which could be taken for those of a whole run.
        failures(&outcomes).lines().for_each(output::note);
        return Err(error);
    }
    if outcomes.len() < jobs.len() {
        output::note(&format!("--fail-fast left {} trials unstarted", jobs.len() - outcomes.len()));
    }

    let options = &runner.site.options;
    let report = RunReport {
        outcomes: &outcomes,
        servers: &servers,
        options,
        jobs: width,
        elapsed: start.elapsed(),
    };
    if destination.is_file() {
        output::print(&report.pretty())?;
    }
    destination.write(&match args.format {
        Format::Pretty => report.pretty(),
        Format::Json => report.json(),
        Format::Tap => report.tap(),
        Format::Junit => report.junit(),
    })?;
    Ok(Verdict::passed_if(outcomes.iter().all(|outcome| outcome.failure().is_none())))
}
