//! `subtap bench`.

use std::ffi::OsString;

use super::options::{Defaults, ModeOption, NodeOptions, Recording, ServerOptions, round_count};
use super::{Verdict, output};
use crate::bench::{Apply, Invalidation, Retention, StandbySlots, Testbed, Workload};
use crate::error::Result;
use crate::record::{Conditions, Measurement, Record};
use crate::report::{self, Progress};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Drain a backlog, then time single commits to their replay and flush; fsync is on by default
    Apply(Args<Apply>),
    /// Decode a long transaction while a publication keeps changing (15 and later)
    Invalidation(Args<Invalidation>),
    /// pgbench on a primary with three synchronised standbys and many idle slots (17 and later)
    StandbySlots(Args<StandbySlots>),
    /// pgbench on both nodes, with dead rows kept for conflict detection and without
    Retention(Args<Retention>),
}

#[derive(clap::Args)]
pub(super) struct Args<W: clap::Args> {
    #[command(flatten)]
    workload: W,
    /// How often to run every combination [default: 5, or 3 with pgbench]
    #[arg(long, value_name = "N", value_parser = round_count)]
    rounds: Option<usize>,
    /// Compare this build with that of --pg, in every combination
    #[arg(long, value_name = "PATH|MAJOR", value_hint = clap::ValueHint::AnyPath)]
    against: Option<OsString>,
    /// The seed of the order within rounds [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    #[command(flatten)]
    mode: ModeOption,
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    servers: ServerOptions,
    #[command(flatten)]
    nodes: NodeOptions,
}

pub(super) fn run(command: Command) -> Result<Verdict> {
    match command {
        Command::Apply(args) => measure(args),
        Command::Invalidation(args) => measure(args),
        Command::StandbySlots(args) => measure(args),
        Command::Retention(args) => measure(args),
    }
}

fn measure<W: Workload + clap::Args>(args: Args<W>) -> Result<Verdict> {
    let mut file = args.recording.prepare(W::NAME)?;
    let builds = args.servers.find_builds(args.against.as_ref())?;
    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..));
    let mut testbed = Testbed::plan(&args.workload, args.mode.modes()?, &builds, seed)?;
    let progress = Progress::new();
    let defaults =
        Defaults { fsync: W::FSYNC, timeout: Defaults::USUAL.timeout + testbed.patience() };
    let runner = args.nodes.runner_with(defaults, false, &progress)?;
    runner.site.check_free_space(testbed.disk_bytes())?;
    builds.iter().try_for_each(|servers| runner.preflight(servers).map(drop))?;

    let (label, site) = (&args.recording.label(), &runner.site);
    let conditions =
        Conditions { label, site, builds: &builds, trials: &[], jobs: 1, include_ignored: false };
    let mut record = Record::new(&conditions, Measurement::Bench(testbed.bench.clone()))?;
    testbed.bench.notes.iter().for_each(|note| output::note(note));
    record.warnings().iter().for_each(|warning| output::note(&format!("warning: {warning}")));

    let rounds = args.rounds.unwrap_or(W::ROUNDS);
    progress.begin(rounds * testbed.bench.cells.len());
    let mut run_rounds = || -> Result<Result> {
        for round in 1..=rounds {
            let show = |name: &str| progress.step_with_estimate(&format!("round {round}: {name}"));
            if let failure @ Err(_) = testbed.round(&runner, &show)? {
                return Ok(failure);
            }
            record.measurement = Measurement::Bench(testbed.bench.clone());
            file.save(&record)?;
        }
        Ok(Ok(()))
    };
    let ending = run_rounds();
    progress.finish();

    if let Ok(Err(failure)) = &ending {
        args.recording.show_failures(&format!("FAILED {}\n{failure}\n", W::NAME))?;
        if file.is_written() {
            output::note(&format!(
                "the rounds before the failure are in {}",
                file.path().display()
            ));
        }
        return Ok(Verdict::Failed);
    }
    args.recording.show(record, &file, |comparison| {
        comparison.benches.iter().flat_map(report::bench::in_full).collect()
    })?;
    ending.map(|_| Verdict::Passed)
}
