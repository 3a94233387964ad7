//! One trial's nodes and directory, from the first start to the teardown.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::clock::Clock;
use super::postmaster::{FAST_STOP, IMMEDIATE_STOP, Postmaster};
use super::{Node, Site};
use crate::error::Result;
use crate::modes::CommitMode;

/// What a case has declared that it does to the commit mode.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Conduct {
    pub(crate) switches_mode: bool,
    pub(crate) holds_wal_writer: bool,
}

/// How one trial is to be run.
pub(crate) struct Terms {
    pub(crate) mode: CommitMode,
    pub(crate) conduct: Conduct,
    /// The `GCOV_PREFIX` of its servers, which then stop in a way that writes their counters.
    pub(crate) counters: Option<PathBuf>,
    /// Its nodes are set up as for production, and not to start quickly and log everything.
    pub(crate) is_under_load: bool,
    /// Told what a wait that is taking long is for.
    pub(crate) on_slow: Box<dyn Fn(&str)>,
}

pub(crate) struct Sandbox {
    pub(crate) site: Arc<Site>,
    pub(crate) terms: Terms,
    pub(crate) clock: Clock,
    pub(crate) directory: PathBuf,
    /// Nodes point back here; [`Self::forget_nodes`] breaks that cycle.
    pub(super) nodes: RefCell<Vec<Node>>,
    /// Every postmaster that has been told to stop.
    pub(super) stopping: RefCell<Vec<Rc<Postmaster>>>,
    pub(super) is_reading_views: Cell<bool>,
}

impl Sandbox {
    pub(crate) fn create(site: &Arc<Site>, terms: Terms) -> Result<Rc<Self>> {
        let (clock, directory) = (Clock::start(), site.create_dir("trial")?);
        let (nodes, stopping, is_reading_views) = Default::default();
        Ok(Rc::new(Self {
            site: site.clone(),
            terms,
            clock,
            directory,
            nodes,
            stopping,
            is_reading_views,
        }))
    }

    pub(crate) fn nodes(&self) -> Vec<Node> {
        self.nodes.borrow().clone()
    }

    pub(crate) fn check_alive(&self) -> Result {
        self.nodes.borrow().iter().try_for_each(|node| node.cluster().check_alive())
    }

    /// Ends every server, with more force each time a deadline passes.
    pub(crate) fn stop_servers(&self, gently: bool) {
        let mut postmasters = self.stopping.take();
        postmasters.extend(self.nodes.borrow().iter().filter_map(|node| node.cluster().abandon()));
        // A postmaster itself kills children that ignore an immediate stop for five seconds.
        let patience = self.site.options.control_timeout.max(Duration::from_secs(30));
        let signals = [FAST_STOP, IMMEDIATE_STOP, Signal::SIGKILL];
        for &signal in &signals[usize::from(!gently)..] {
            postmasters.iter().for_each(|postmaster| postmaster.signal(signal));
            let start = Instant::now();
            while postmasters.iter().any(|postmaster| postmaster.exit().is_none())
                && start.elapsed() < patience
                && (signal != FAST_STOP || crate::interrupt::check().is_ok())
            {
                std::thread::sleep(super::wait::pause_after(start.elapsed()) / 2);
            }
        }
        for exit in postmasters.iter().filter_map(|postmaster| postmaster.exit()) {
            self.clock.add_server_cpu(exit.cpu);
        }
    }

    /// Removes the trial's files, apart from data directories that later nodes can restore.
    pub(crate) fn discard(&self) {
        for node in self.nodes.borrow().iter() {
            if let Some(template) = &node.cluster().template {
                self.site.take_back_data(template, &node.cluster().data);
            }
        }
        // Whatever stays goes with the run's directory.
        let _ = fs::remove_dir_all(&self.directory);
    }

    pub(crate) fn forget_nodes(&self) {
        self.nodes.take();
    }
}
