//! What `coverage` measures.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{TrialRecord, check_range};
use crate::modes::CommitMode;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Coverage {
    /// Those that finished.
    pub(crate) rounds: u32,
    /// The first line of `gcov --version`.
    pub(crate) gcov: String,
    pub(crate) trials: Vec<TrialRecord>,
    pub(crate) files: Vec<FileCoverage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileCoverage {
    /// From the top of the source tree.
    pub(crate) name: String,
    /// Of the source text, without which line numbers mean nothing.
    pub(crate) fingerprint: String,
    /// Each line that has code.
    pub(crate) lines: BTreeMap<u32, Reach>,
    pub(crate) functions: BTreeMap<String, Reach>,
    /// For each line that the modes do not reach alike.
    pub(crate) quotes: BTreeMap<u32, Quote>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Quote {
    pub(crate) function: String,
    pub(crate) text: String,
}

/// In how many rounds async and sync reached something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reach(pub(crate) [u32; 2]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reached {
    Never,
    /// In every round of both modes.
    Always,
    /// In every round of this mode, and in none of the other.
    Only(CommitMode),
    /// Races decide.
    Unstable,
}

impl Reach {
    pub(crate) fn classify(self, rounds: u32) -> Reached {
        match self.0 {
            [0, 0] => Reached::Never,
            counts if counts == [rounds, rounds] => Reached::Always,
            counts if counts == [rounds, 0] => Reached::Only(CommitMode::Async),
            counts if counts == [0, rounds] => Reached::Only(CommitMode::Sync),
            _ => Reached::Unstable,
        }
    }
}

/// How many lines or functions were reached in any round.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Tally {
    pub(crate) r#async: usize,
    pub(crate) sync: usize,
    pub(crate) together: usize,
    pub(crate) all: usize,
}

impl<'a> FromIterator<&'a Reach> for Tally {
    fn from_iter<I: IntoIterator<Item = &'a Reach>>(reaches: I) -> Self {
        reaches.into_iter().fold(Self::default(), |tally, &Reach([a, s])| Self {
            r#async: tally.r#async + usize::from(a > 0),
            sync: tally.sync + usize::from(s > 0),
            together: tally.together + usize::from(a > 0 || s > 0),
            all: tally.all + 1,
        })
    }
}

impl FileCoverage {
    pub(crate) fn lines_reached(&self, how: Reached, rounds: u32) -> impl Iterator<Item = u32> {
        self.lines
            .iter()
            .filter(move |(_, reach)| reach.classify(rounds) == how)
            .map(|(&line, _)| line)
    }

    pub(crate) fn base_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

impl Coverage {
    pub(super) fn check(&self) -> Result<(), String> {
        check_range("the number of rounds", self.rounds.into(), 1.0..=1e6)?;
        TrialRecord::check_distinct(&self.trials)?;
        let mut names = std::collections::HashSet::new();
        self.files.iter().try_for_each(|file| {
            if !names.insert(&file.name) {
                return Err(format!("it has the file {} twice", file.name));
            }
            let counts =
                file.lines.values().chain(file.functions.values()).flat_map(|reach| reach.0);
            let what = format!("the number of rounds that reached a part of {}", file.name);
            check_range(&what, counts.max().unwrap_or(0).into(), 0.0..=self.rounds.into())
        })
    }
}
