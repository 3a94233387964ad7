//! Running many trials side by side.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use super::{Job, Outcome, Runner};
use crate::error::{Error, Result};
use crate::node::Site;

/// Trials spend much of their time waiting for the servers' timers.
const TRIALS_PER_CORE: usize = 4;
/// Three nodes and their workers, with room to spare.
const TRIAL_MEMORY_BYTES: u64 = 160 << 20;
/// Beyond this, open files and shared memory segments run out under common limits.
const MOST_BY_DEFAULT: usize = 32;

/// As many trials at once as the cores, the free memory and the free disk space allow.
pub(crate) fn default_jobs(site: &Site) -> usize {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    let by_memory = system.available_memory().min(limit) / TRIAL_MEMORY_BYTES;
    let by_disk = site.free_bytes().unwrap_or(0) / Site::TRIAL_DISK_BYTES;
    let by_cores =
        std::thread::available_parallelism().map_or(1, NonZeroUsize::get) * TRIALS_PER_CORE;
    by_cores.min(by_memory.min(by_disk).try_into().unwrap_or(usize::MAX)).clamp(1, MOST_BY_DEFAULT)
}

impl Runner {
    /// Starts the jobs in order, `width` at a time, and hands over each outcome with its job's
    /// index. After a break or an error, those that are running finish and no more start.
    pub(crate) fn run_all(
        &self,
        jobs: &[Job],
        width: usize,
        on_outcome: impl FnMut(usize, Outcome) -> ControlFlow<()> + Send,
    ) -> Result {
        let next = AtomicUsize::new(0);
        let on_outcome = Mutex::new(on_outcome);
        let halt = || next.store(jobs.len(), Ordering::Relaxed);
        let work = || -> Result {
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(job) = jobs.get(index) else { return Ok(()) };
                let outcome = self.run(job).inspect_err(|_| halt())?;
                if on_outcome.lock().unwrap_or_else(PoisonError::into_inner)(index, outcome)
                    .is_break()
                {
                    halt();
                }
            }
        };
        std::thread::scope(|scope| {
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work);
            let workers: Vec<_> = (0..width.min(jobs.len())).map(spawn).collect();
            workers.into_iter().try_for_each(|worker| {
                let worker = worker.map_err(|error| {
                    halt();
                    Error::setup(format!("cannot start a thread: {error}"), "lower -j")
                })?;
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }
}
