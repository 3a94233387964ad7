//! What it costs a busy subscriber to keep dead rows until apply has caught up.

use std::time::{Duration, Instant};

use super::parameter::{List, Switch, counts, seconds, switches};
use super::pgbench::{self, LAG_SERIES, LOAD_MB_PER_SECOND, Pgbench};
use super::workload::{Point, Workload};
use crate::error::Result;
use crate::modes::CommitMode;
use crate::record::MetricKind::{Cost, Count, Rate};
use crate::record::{MetricKind, Observation};
use crate::{Context, Lsn, Node, Version, ensure};

/// How often the horizon is looked at, and so the most often that an emulated one moves.
const TICK: Duration = Duration::from_millis(100);
const DEAD_ROWS: &str = "SELECT sum(n_dead_tup) FROM pg_stat_user_tables";

#[derive(clap::Args)]
pub(crate) struct Retention {
    /// pgbench's clients on the publisher
    #[arg(long, value_name = "N,...", default_value = "1,4", value_parser = counts::<1000>)]
    publisher_clients: List<u32>,
    /// pgbench's clients on the subscriber
    #[arg(long, value_name = "N,...", default_value = "2", value_parser = counts::<1000>)]
    subscriber_clients: List<u32>,
    /// pgbench's scale factor, on both nodes
    #[arg(long, value_name = "N,...", default_value = "1", value_parser = counts::<10_000>)]
    scale: List<u32>,
    /// How long pgbench runs
    #[arg(long, value_name = "TIME,...", default_value = "4", value_parser = seconds)]
    duration: List<u32>,
    /// Whether autovacuum runs
    #[arg(long, value_name = "on|off,...", default_value = "off", value_parser = switches)]
    autovacuum: List<Switch>,
    /// Whether the published rows arrive by the initial copy, or are there beforehand
    #[arg(long, value_name = "on|off,...", default_value = "off", value_parser = switches)]
    initial_copy: List<Switch>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Setup {
    publisher_clients: u32,
    subscriber_clients: u32,
    scale: u32,
    seconds: u32,
    autovacuum: Switch,
    initial_copy: Switch,
    retains: bool,
}

impl Workload for Retention {
    const NAME: &'static str = "retention";
    const FIRST_MAJOR: u32 = 10;
    const PROGRAMS: &'static [&'static str] = &["pgbench"];
    const ROUNDS: usize = 3;
    const METRICS: &'static [(&'static str, &'static str, MetricKind)] = &[
        ("subscriber", "TPS", Rate),
        ("publisher", "TPS", Rate),
        ("apply lag, mean", "MB", Cost),
        ("catch-up after the load", "s", Cost),
        ("dead rows", "rows", Count),
        ("horizon advances", "advances", Count),
    ];

    type Setup = Setup;

    fn parameters(&self) -> Vec<(&'static str, String)> {
        vec![
            ("publisher-clients", self.publisher_clients.to_string()),
            ("subscriber-clients", self.subscriber_clients.to_string()),
            ("scale", self.scale.to_string()),
            ("duration", self.duration.to_string()),
            ("autovacuum", self.autovacuum.to_string()),
            ("initial-copy", self.initial_copy.to_string()),
        ]
    }

    fn points(&self, modes: &[CommitMode]) -> Vec<Point<Setup>> {
        let mut points = Vec::new();
        for &mode in modes {
            let start = |publisher_clients| {
                (
                    format!("{mode}, {publisher_clients} publishing"),
                    Setup { publisher_clients, ..Setup::default() },
                )
            };
            let groups = self.publisher_clients.iter().map(start).collect();
            let groups =
                self.subscriber_clients.vary("local", groups, |s, n| s.subscriber_clients = n);
            let groups = self.scale.vary("scale", groups, |s, n| s.scale = n);
            let groups = self.duration.vary("duration", groups, |s, n| s.seconds = n);
            let groups = self.autovacuum.vary("autovacuum", groups, |s, on| s.autovacuum = on);
            for (group, setup) in
                self.initial_copy.vary("copy", groups, |s, on| s.initial_copy = on)
            {
                points.extend([false, true].map(|retains| Point {
                    group: group.clone(),
                    level: Switch(retains).to_string(),
                    mode,
                    setup: Setup { retains, ..setup },
                    disk_mb: 3 * (100 + pgbench::data_mb(setup.scale))
                        + 2 * LOAD_MB_PER_SECOND * u64::from(setup.seconds),
                    patience: Duration::from_secs(u64::from(20 * setup.seconds + 10 * setup.scale)),
                }));
            }
        }
        points
    }

    fn note(subscriber: Version) -> Option<String> {
        (!subscriber.can_retain_dead_tuples()).then(|| {
            format!(
                "EMULATED: PostgreSQL {} has no retain_dead_tuples, so retention is a snapshot that \
                 is renewed once the subscription has flushed past it.",
                subscriber.major()
            )
        })
    }

    async fn run(cx: &Context, setup: &Setup) -> Result<Observation> {
        let Setup { publisher_clients, subscriber_clients, scale, seconds, .. } = *setup;
        let [publisher, subscriber] = [
            cx.publisher("publisher").set("max_connections", publisher_clients + 20),
            (cx.subscriber("subscriber").set("max_connections", subscriber_clients + 20))
                // The slot that holds the horizon needs this level.
                .set("wal_level", "replica")
                .set("track_commit_timestamp", "on"),
        ]
        .map(|node| node.set("autovacuum", setup.autovacuum));
        let (publisher, subscriber) = tokio::try_join!(publisher.start(), subscriber.start())?;
        let (remote, local) = tokio::try_join!(
            Pgbench::initialise(&publisher, "replicated", scale),
            Pgbench::initialise(&subscriber, "own", scale)
        )?;
        match setup.initial_copy {
            Switch(true) => Pgbench::empty(&subscriber, "replicated").await?,
            Switch(false) => Pgbench::initialise(&subscriber, "replicated", scale).await?,
        };
        publisher
            .execute(&format!("CREATE PUBLICATION bench FOR TABLE {}", remote.tables().join(", ")))
            .await?;

        let is_native = subscriber.version().can_retain_dead_tuples();
        let mut feed = subscriber
            .subscribe("feed", &publisher)
            .to("bench")
            .with("copy_data", setup.initial_copy);
        if setup.retains && is_native {
            feed = feed.with("retain_dead_tuples", true);
        }
        let feed = feed.synced().await?;

        let mut seen = Observation::default();
        let watch = pgbench::sample(seconds, async |at| {
            seen.append(LAG_SERIES, at, pgbench::lag_mb(&publisher, &feed).await?);
            seen.append("dead rows", at, subscriber.value(DEAD_ROWS).await?);
            Ok(())
        });
        let end = Instant::now() + Duration::from_secs(seconds.into());
        let horizon = async {
            match (setup.retains, is_native) {
                (false, _) => Ok(None),
                (true, true) => watch_horizon(&subscriber, end).await.map(Some),
                (true, false) => emulate_horizon(&publisher, &subscriber, end).await.map(Some),
            }
        };
        let (remote_load, local_load, advances, ()) = tokio::try_join!(
            remote.run(publisher_clients, seconds),
            local.run(subscriber_clients, seconds),
            horizon,
            watch
        )?;

        local_load.record("subscriber", &mut seen);
        remote_load.record("publisher", &mut seen);
        seen.set("dead rows", subscriber.value(DEAD_ROWS).await?);
        advances.into_iter().for_each(|advances| seen.set("horizon advances", advances.into()));
        remote.finish_replication(&feed, &subscriber, &mut seen).await?;
        Ok(seen)
    }
}

/// Counts how often the server's own horizon moves.
async fn watch_horizon(subscriber: &Node, end: Instant) -> Result<u32> {
    let slot = "FROM pg_replication_slots WHERE slot_name = 'pg_conflict_detection'";
    subscriber.wait_until(&format!("SELECT xmin IS NOT NULL {slot}")).await?;
    let xmin = format!("SELECT xmin {slot}");
    let (mut last, mut advances): (u32, _) = (subscriber.value(&xmin).await?, 0);
    while Instant::now() < end {
        tokio::time::sleep(TICK).await;
        let now = subscriber.value(&xmin).await?;
        advances += u32::from(std::mem::replace(&mut last, now) != now);
    }
    Ok(advances)
}

/// Holds a snapshot until the subscription has flushed all that the publisher had written when
/// it was taken, and counts the renewals.
async fn emulate_horizon(publisher: &Node, subscriber: &Node, end: Instant) -> Result<u32> {
    let holder = subscriber.connect();
    let mut advances = 0;
    loop {
        let snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ;
            SELECT count(backend_xmin) FROM pg_stat_activity WHERE pid = pg_backend_pid()";
        ensure!(holder.value::<u32>(snapshot).await? == 1, "the snapshot holds nothing back");
        let goal: Lsn = publisher.value("SELECT pg_current_wal_lsn()").await?;
        let flushed = format!("SELECT 1 FROM pg_stat_replication WHERE flush_lsn >= '{goal}'");
        let mut has_passed = false;
        while !has_passed && Instant::now() < end {
            tokio::time::sleep(TICK).await;
            has_passed = !publisher.rows(&flushed).await?.is_empty();
        }
        holder.execute("COMMIT").await?;
        if !has_passed {
            return Ok(advances);
        }
        advances += 1;
    }
}
