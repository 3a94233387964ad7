//! Describing a node, and making it.

use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use super::process::cluster::{Cluster, Origin};
use super::{Node, Phase, Sandbox, Setting, TrialOptions};
use crate::error::{Result, located};
use crate::modes::Fsync;
use crate::server::{Installation, Template, Version};

/// Users' settings may override these. Converted scripts have them too.
pub(crate) const DEFAULT_SETTINGS: &[(&str, &str)] = &[
    // It would only ever run on a slow machine, and then add transactions that no case expects.
    ("autovacuum", "off"),
    ("timezone", "GMT"),
    ("max_worker_processes", "12"),
    ("max_logical_replication_workers", "10"),
    // The pause before a worker starts again. It is the same in both commit modes.
    ("wal_retrieve_retry_interval", "20ms"),
    ("log_timezone", "GMT"),
    ("log_statement", "all"),
    ("log_replication_commands", "on"),
    // Small, so that a start is quick and many nodes fit in little memory.
    ("shared_buffers", "8MB"),
    ("max_connections", "30"),
    ("max_locks_per_transaction", "32"),
    ("max_pred_locks_per_transaction", "10"),
    ("max_files_per_process", "256"),
    ("max_replication_slots", "16"),
    ("max_wal_senders", "16"),
];

/// Room for the statistics and two parallel workers' queues, which costs nothing until it is used.
/// They would otherwise be files, which are slower to make.
const DYNAMIC_SHARED_MEMORY: &str = "36MB";

/// PostgreSQL's own values, which replace those above in a benchmark.
const UNDER_LOAD: &[(&str, &str)] =
    &[("log_statement", "none"), ("shared_buffers", "128MB"), ("autovacuum", "on")];

/// Where a node's data directory comes from.
pub(crate) enum DataSource {
    Initdb { publishes: bool },
    BackupOf(Node),
}

/// Whose server and settings a node gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Side {
    Publisher,
    Subscriber,
}

/// A node that is not started yet. Get one from the [`Context`](crate::Context).
#[must_use = "a node exists only once it is started"]
pub struct NodeBuilder {
    sandbox: Rc<Sandbox>,
    server: Arc<Installation>,
    old_server: Option<Arc<Installation>>,
    name: String,
    source: DataSource,
    side: Side,
    settings: Vec<Setting>,
    initdb_options: Vec<String>,
}

impl NodeBuilder {
    pub(crate) fn new(
        sandbox: &Rc<Sandbox>,
        server: &Arc<Installation>,
        name: &str,
        source: DataSource,
    ) -> Self {
        let (sandbox, server, name) = (sandbox.clone(), server.clone(), name.to_owned());
        let side = match source {
            DataSource::Initdb { publishes: false } => Side::Subscriber,
            _ => Side::Publisher,
        };
        Self {
            sandbox,
            server,
            old_server: None,
            name,
            source,
            side,
            settings: Vec::new(),
            initdb_options: Vec::new(),
        }
    }

    pub(crate) fn with_old_server(self, old_server: Option<Arc<Installation>>) -> Self {
        Self { old_server, ..self }
    }

    /// Starts the node on the server of `--old-pg`, if there is one, for a later
    /// [upgrade](crate::Context::upgrade). A standby always has its primary's server.
    pub fn old(self) -> Self {
        Self { server: self.old_server.clone().unwrap_or(self.server), ..self }
    }

    /// The version that the node will run.
    pub fn version(&self) -> Version {
        self.server.version
    }

    /// Lets a subscriber publish too, as the middle of a chain does.
    pub fn publishing(mut self) -> Self {
        if let DataSource::Initdb { publishes } = &mut self.source {
            *publishes = true;
        }
        self
    }

    /// Gives the server a setting, which wins over subtap's defaults and the user's.
    pub fn set(mut self, name: &str, value: impl Display) -> Self {
        self.settings.push(Setting::new(name, value));
        self
    }

    /// Like [`set`](Self::set), for each pair.
    pub fn set_each(self, settings: &[(&str, &str)]) -> Self {
        settings.iter().fold(self, |builder, (name, value)| builder.set(name, value))
    }

    /// Adds an argument to `initdb`. The defaults are UTF8 and the C locale; each other set of
    /// arguments costs one `initdb`, once.
    pub fn initdb_option(mut self, option: &str) -> Self {
        self.initdb_options.push(option.to_owned());
        self
    }

    /// Makes the node, starts it and connects to it.
    #[track_caller]
    pub fn start(self) -> impl Future<Output = Result<Node>> {
        located(async move {
            let name = &self.name;
            let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
            crate::ensure!(
                !name.is_empty() && name.chars().all(is_plain),
                "a node's name has only small letters, digits and underscores, unlike {name:?}"
            );
            let is_taken = self.sandbox.nodes().iter().any(|node| node.name() == name);
            crate::ensure!(!is_taken, "there already is a node named {name}");
            let template = self.template()?;
            self.start_from(template).await
        })
    }

    pub(super) async fn start_from(self, template: Arc<Template>) -> Result<Node> {
        let (sandbox, name) = (&self.sandbox, &self.name);
        let _phase = sandbox.clock.enter(Phase::Setup);
        let (is_backup, initdb_options) = match &self.source {
            DataSource::BackupOf(it) => (true, it.cluster().origin.borrow().initdb_options.clone()),
            DataSource::Initdb { .. } => (false, self.all_initdb_options()),
        };
        let server = self.server.clone();
        let origin = Origin { server, initdb_options, template: template.clone(), is_backup };
        let cluster = Cluster::new(sandbox, name, origin, self.all_settings());
        sandbox.workspace.account.create_file(&cluster.log)?;
        if !is_backup {
            sandbox.workspace.provide_data(&template, &cluster.data)?;
        }
        sandbox.watch.follow(name, cluster.port, &cluster.log)?;
        let user = sandbox.workspace.options.all_settings().filter(|it| it.only_prints());
        let is_own = |name: &String| self.settings.iter().any(|own| own.name == *name);
        cluster
            .plain_printing
            .replace(user.map(|it| it.name.clone()).filter(|it| !is_own(it)).collect());
        let setup = &sandbox.workspace.options.setup;
        setup.iter().flat_map(|it| it.statements()).for_each(|sql| cluster.note_text(sql));
        let cluster = Rc::new(cluster);
        let node = Node::new(sandbox, &cluster);
        sandbox.clusters.borrow_mut().push(cluster);
        if let DataSource::BackupOf(primary) = &self.source {
            node.traced(&format!("base backup of {}", primary.name()), node.copy_from(primary))
                .await?;
        }
        node.start().await?;
        Ok(node)
    }

    fn template(&self) -> Result<Arc<Template>> {
        if let DataSource::BackupOf(primary) = &self.source {
            crate::ensure!(self.initdb_options.is_empty(), "a standby takes no initdb options");
            return Ok(primary.cluster().origin.borrow().template.clone());
        }
        let workspace = &self.sandbox.workspace;
        let _phase = self.sandbox.clock.enter(Phase::Template);
        let (server, side, options) = (&self.server, self.side, self.all_initdb_options());
        let template =
            workspace.templates.get(server, &options, workspace.options.control_timeout)?;
        let Some(setup) = &workspace.options.setup else { return Ok(template) };
        let source = || DataSource::Initdb { publishes: true };
        let node = |sandbox: &_| Self { side, ..Self::new(sandbox, server, "setup", source()) };
        setup.applied_to(&template, side, &self.sandbox, node)
    }

    fn all_initdb_options(&self) -> Vec<String> {
        let mut options = vec!["--locale=C".to_owned(), "--encoding=UTF8".to_owned()];
        if self.version().can_choose_wal_segment_size() && !self.sandbox.trial.is_under_load {
            options.push("--wal-segsize=1".to_owned());
        }
        // The last of a repeated option wins, and a case knows best what it needs.
        let of_the_run = &self.sandbox.workspace.options.initdb_options;
        [&options[..], of_the_run, &self.initdb_options].concat()
    }

    fn all_settings(&self) -> Vec<Setting> {
        let mut all = Vec::new();
        match &self.source {
            // A standby needs at least its primary's limits.
            DataSource::BackupOf(primary) => {
                all.clone_from(&primary.cluster().settings.borrow());
                all.retain(|setting| {
                    !["primary_conninfo", "primary_slot_name"].contains(&&*setting.name)
                });
            }
            DataSource::Initdb { publishes } => {
                let options = &self.sandbox.workspace.options;
                let is_under_load = self.sandbox.trial.is_under_load;
                let for_load = if is_under_load { UNDER_LOAD } else { &[] };
                let defaults = DEFAULT_SETTINGS.iter().chain(for_load);
                all.extend(defaults.map(|(name, value)| Setting::new(name, value)));
                // A stop while a segment is being made would leak it from `/dev/shm`. This puts the
                // segments into the data directory.
                all.push(Setting::new("dynamic_shared_memory_type", "mmap"));
                all.extend(settings_of_version(self.version(), &self.sandbox.trial));
                let disk = self.sandbox.disk_options();
                let is_simulated = disk.is_some_and(|disk| disk.flush_time.is_some());
                if is_simulated && self.version().can_flush_all_files_at_once() {
                    // Recovery would otherwise stop for subtap at each of a thousand files.
                    all.push(Setting::new("recovery_init_sync_method", "syncfs"));
                }
                let of_side = match self.side {
                    Side::Publisher => &options.publisher_settings,
                    Side::Subscriber => &options.subscriber_settings,
                };
                all.extend(options.settings.iter().chain(of_side).cloned());
                all.push(Setting::new(
                    "fsync",
                    if disk.is_some() { Fsync::On } else { options.fsync },
                ));
                all.push(Setting::new("wal_level", if *publishes { "logical" } else { "minimal" }));
                if !publishes {
                    all.push(Setting::new("max_wal_senders", 0));
                }
            }
        }
        all.push(Setting::new("cluster_name", &self.name));
        all.extend(self.settings.iter().cloned());
        all
    }
}

/// The defaults that only some majors have.
pub(super) fn settings_of_version(version: Version, trial: &TrialOptions) -> Vec<Setting> {
    let mut all = Vec::new();
    if !trial.is_under_load {
        all.extend(version.io_worker_settings().iter().map(|name| Setting::new(name, 1)));
    }
    // Without wake-ups, nothing would end the sleep of a launcher that has lost its own while it
    // waited for an I/O worker.
    if trial.declared.forgoes_wakeups && version.has_io_workers() {
        all.push(Setting::new("io_method", "sync"));
    }
    if version.uses_dynamic_shared_memory() {
        all.push(Setting::new("min_dynamic_shared_memory", DYNAMIC_SHARED_MEMORY));
    }
    all
}
