//! Whether records are slower than a baseline.

use super::{Entrant, TimeGroup};
use crate::error::{Error, Result};
use crate::record::Measurement;
use crate::timing::statistics::{Estimate, Finding, findings};

pub(crate) struct Gate<'a> {
    pub(crate) baseline: &'a Entrant,
    /// The relative slowdown past which the check fails.
    pub(crate) limit: Option<f64>,
    pub(crate) changes: Vec<Change<'a>>,
}

/// One cost of one record, over the baseline's.
pub(crate) struct Change<'a> {
    pub(crate) entrant: &'a Entrant,
    pub(crate) what: String,
    pub(crate) estimate: Estimate,
    pub(crate) finding: Finding,
}

impl<'a> Gate<'a> {
    pub(crate) fn of(
        baseline: &'a Entrant,
        others: &'a [Entrant],
        limit: Option<f64>,
    ) -> Result<Self> {
        let mut changes = Vec::new();
        for entrant in others {
            let (names, estimates): (Vec<_>, Vec<_>) =
                costs(baseline, entrant)?.into_iter().unzip();
            for ((what, &estimate), finding) in
                names.into_iter().zip(&estimates).zip(findings(&estimates))
            {
                // Passing such a record would hide any slowdown.
                if finding == Finding::TooFewRounds && limit.is_some() {
                    let (a, b) = (baseline.file.display(), entrant.file.display());
                    let cause = format!(
                        "{a} or {b} has one round, which cannot tell a slowdown from noise"
                    );
                    return Err(Error::setup(cause, "take both with --rounds 2 or more"));
                }
                changes.push(Change { entrant, what, estimate, finding });
            }
        }
        Ok(Self { baseline, limit, changes })
    }

    /// Both as large as the limit, and outside the noise.
    pub(crate) fn fails(&self, change: &Change<'_>) -> bool {
        let is_large = self.limit.is_some_and(|limit| change.estimate.ratio() > 1.0 + limit);
        is_large && change.finding == Finding::SecondIsHigher
    }

    pub(crate) fn passes(&self) -> bool {
        !self.changes.iter().any(|change| self.fails(change))
    }
}

/// Each cost that the two records have in common, the second's over the baseline's.
fn costs(baseline: &Entrant, entrant: &Entrant) -> Result<Vec<(String, Estimate)>> {
    let costs = match &baseline.record.measurement {
        Measurement::Time(times) => {
            TimeGroup::of([baseline, entrant], times.sides)?.and_then(|group| {
                let [(_, old), (_, new)] = &group.members[..] else { return None };
                let sides = group
                    .sides
                    .names()
                    .into_iter()
                    .zip(old.total.sides.iter().zip(&new.total.sides));
                Some(
                    sides
                        .map(|(name, (old, new))| {
                            (name.into(), Estimate::unpaired(&old.rounds, &new.rounds))
                        })
                        .collect(),
                )
            })
        }
        Measurement::Coverage(_) => None,
    };
    costs.ok_or_else(|| {
        let (a, b) = (baseline.file.display(), entrant.file.display());
        Error::setup(
            format!("{b} has no times of the kind that the baseline {a} has"),
            "take both records with the same command",
        )
    })
}
