//! The three choices that decide what a trial measures.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// How a subscription's workers commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CommitMode {
    /// PostgreSQL's default: the subscription leaves `synchronous_commit` out.
    Async,
    /// The subscription says `synchronous_commit = local`.
    Sync,
}

impl CommitMode {
    pub(crate) const BOTH: [Self; 2] = [Self::Async, Self::Sync];

    /// The value of `synchronous_commit` in the catalog and in the workers.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Async => "off",
            Self::Sync => "local",
        }
    }

    /// The other mode.
    #[must_use]
    pub fn other(self) -> Self {
        match self {
            Self::Async => Self::Sync,
            Self::Sync => Self::Async,
        }
    }
}

impl fmt::Display for CommitMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Async => "async",
            Self::Sync => "sync",
        })
    }
}

/// The position that a catch-up wait watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WaitTarget {
    Replay,
    Flush,
}

impl fmt::Display for WaitTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Replay => "replay",
            Self::Flush => "flush",
        })
    }
}

/// The servers' `fsync` setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Fsync {
    Off,
    On,
}

impl fmt::Display for Fsync {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::On => "on",
        })
    }
}
