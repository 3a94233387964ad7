//! What a disk does with each flush.

use std::fs::{self, File};
use std::io;
use std::ops::AddAssign;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::call::{Answer, Call};
use super::image::{Image, is_transient};
use super::kernel::as_account;
use crate::server::{Account, Template};

/// How many flushes have begun.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Flushes {
    pub(crate) all: u32,
    /// Those that a subscription's worker waited for itself.
    pub(crate) of_workers: u32,
}

impl AddAssign for Flushes {
    fn add_assign(&mut self, more: Self) {
        self.all = self.all.saturating_add(more.all);
        self.of_workers = self.of_workers.saturating_add(more.of_workers);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Power {
    On,
    /// It fails at the flush that comes after this many more.
    FailsAfter(u32),
    /// No flush ends any more. With the file at whose flush it failed, if it did so by itself.
    Off(Option<PathBuf>),
}

pub(super) struct State {
    pub(super) data: PathBuf,
    pub(super) account: Account,
    pub(super) template: Arc<Template>,
    /// Only a disk that can lose its power has one, from the node's first start.
    pub(super) image: Option<Image>,
    /// Without one, flushes go to the machine's own disk.
    pub(super) flush_time: Option<Duration>,
    pub(super) is_held: bool,
    /// The next flush of a file that matches fails.
    pub(super) fails_next: Option<Pattern>,
    /// Since the node's last start.
    pub(super) has_failed: bool,
    pub(super) power: Power,
    pub(super) power_failure: Arc<Notify>,
    pub(super) flushes: Flushes,
    /// The first thing that has gone wrong in subtap's own work, which makes the trial worthless.
    pub(super) fault: Option<io::Error>,
}

/// A flush that has begun.
pub(super) struct Flush {
    /// Relative to the data directory, unless it is outside.
    path: PathBuf,
    pub(super) due: Instant,
}

impl State {
    /// Gives nothing for a call that has no flush to wait for.
    pub(super) fn begin(&mut self, call: &Call) -> io::Result<Option<Flush>> {
        let (start, link) = (Instant::now(), call.file());
        let found = as_account(&self.account, || Ok((fs::read_link(&link)?, link.metadata()?)));
        let Some((path, found)) = unless_dead(call, found)? else { return Ok(None) };
        let path = path.strip_prefix(&self.data).unwrap_or(&path);
        // The postmaster flushes its lock file as it stops, and recovery flushes every file.
        let is_free = is_transient(path) || self.template.original_of(&found).is_some();
        if is_free && !call.is_for_all_files {
            return Ok(None);
        }
        self.flushes += Flushes { all: 1, of_workers: call.is_of_a_subscription().into() };
        match &mut self.power {
            Power::FailsAfter(0) => {
                self.power = Power::Off(Some(path.to_owned()));
                self.power_failure.notify_one();
            }
            Power::FailsAfter(left) => *left -= 1,
            Power::On | Power::Off(_) => {}
        }
        Ok(Some(Flush { path: path.to_owned(), due: start + self.flush_time.unwrap_or_default() }))
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.is_held || matches!(self.power, Power::Off(_))
    }

    pub(super) fn end(&mut self, call: &Call, Flush { path, .. }: &Flush) -> io::Result<Answer> {
        let in_any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
        let fails =
            self.fails_next.take_if(|files| files.matches_path_with(path, in_any_case)).is_some();
        self.has_failed |= fails;
        if let Some(image) = self.image.as_mut().filter(|_| path.is_relative()) {
            let opened = as_account(&self.account, || File::open(call.file()));
            match unless_dead(call, opened)? {
                Some(file) if fails && file.metadata()?.is_file() => image.drop_writes(path)?,
                Some(_) if fails => {}
                Some(_) if call.is_for_all_files => image.flush_all()?,
                Some(file) => image.flush(path, &file)?,
                None => {}
            }
        }
        Ok(match self.flush_time {
            _ if fails => Answer::Failed,
            Some(_) => Answer::Done,
            None => Answer::PassOn,
        })
    }
}

/// A caller can be killed at any time. While it exits, its `/proc` belongs to root.
fn unless_dead<T>(call: &Call, result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound || call.has_ended() => Ok(None),
        result => result.map(Some),
    }
}
