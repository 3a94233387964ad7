//! Whether records are slower than a baseline.

use super::{BenchGroup, Entrant, TimeGroup};
use crate::error::{Error, Result};
use crate::record::{Measurement, MetricKind};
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

/// The cost of each side of the headline, the second record's over the baseline's.
fn costs(baseline: &Entrant, entrant: &Entrant) -> Result<Vec<(String, Estimate)>> {
    let both = [baseline, entrant];
    let costs = match &baseline.record.measurement {
        Measurement::Time(times) => TimeGroup::of(both, times.sides)?.and_then(|group| {
            let [(_, old), (_, new)] = &group.members[..] else { return None };
            let [old, new] =
                [old, new].map(|times| times.total.sides.clone().map(|side| side.rounds));
            Some(side_by_side(group.sides.names(), &old, &new))
        }),
        Measurement::Bench(_) => BenchGroup::all(both).first().and_then(|group| {
            let [old, new] = &group.members[..] else { return None };
            let (sides, [(before, _), (after, _)]) =
                (old.sides(), [old.headline(), new.headline()]);
            old.shared.iter().any(|row| row.name == new.shared[0].name).then(|| {
                match old.headline_metric().kind {
                    MetricKind::Rate => side_by_side(sides, &after, &before),
                    _ => side_by_side(sides, &before, &after),
                }
            })
        }),
        Measurement::Coverage(_) => None,
    };
    costs.ok_or_else(|| {
        let (a, b) = (baseline.file.display(), entrant.file.display());
        Error::setup(
            format!("{b} has no times of the kind that the baseline {a} has"),
            "take both records with the same command and parameters",
        )
    })
}

fn side_by_side(
    names: [&str; 2],
    old: &[Vec<f64>; 2],
    new: &[Vec<f64>; 2],
) -> Vec<(String, Estimate)> {
    let sides = names.into_iter().zip(old.iter().zip(new)).filter(|(_, (old, _))| !old.is_empty());
    sides.map(|(name, (old, new))| (name.into(), Estimate::unpaired(old, new))).collect()
}
