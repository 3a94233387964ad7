//! Which cells of a workload's results are set against each other.

use crate::record::{Bench, Cell, Metric};
use crate::timing::statistics::Estimate;

/// A row of the report.
#[derive(Clone)]
pub(crate) struct Contrast<'a> {
    pub(crate) name: String,
    pub(crate) sides: [&'a str; 2],
    pub(crate) first: &'a Cell,
    /// None for a configuration that has nothing to be compared with.
    pub(crate) second: Option<&'a Cell>,
}

impl<'a> Contrast<'a> {
    /// With two builds, each cell on one against the other; else each level against its group's first.
    pub(crate) fn all(bench: &'a Bench) -> Vec<Self> {
        let full_name = |cell: &Cell| format!("{}, {}", cell.group, cell.level);
        if bench.cells.iter().any(|cell| cell.build == 1) {
            let pairs = bench.cells.chunk_by(|a, b| (&a.group, &a.level) == (&b.group, &b.level));
            let contrast = |pair: &'a [Cell]| Self {
                name: full_name(&pair[0]),
                sides: ["first", "second"],
                first: &pair[0],
                second: pair.get(1),
            };
            return pairs.map(contrast).collect();
        }
        let mut contrasts = Vec::new();
        for group in bench.cells.chunk_by(|a, b| a.group == b.group) {
            let first = &group[0];
            match &group[1..] {
                [] => contrasts.push(Self {
                    name: first.group.clone(),
                    sides: [&first.level, "-"],
                    first,
                    second: None,
                }),
                [only] => contrasts.push(Self {
                    name: first.group.clone(),
                    sides: [&first.level, &only.level],
                    first,
                    second: Some(only),
                }),
                others => contrasts.extend(others.iter().map(|cell| Self {
                    name: full_name(cell),
                    sides: [&first.level, "more"],
                    first,
                    second: Some(cell),
                })),
            }
        }
        contrasts
    }

    /// None unless both sides have the metric, above zero, in every round.
    pub(crate) fn estimate(&self, metric: &Metric) -> Option<Estimate> {
        let [first, second] = [self.first.values(metric), self.second?.values(metric)];
        let is_usable = first.len() == second.len()
            && !first.is_empty()
            && first.iter().chain(&second).all(|&value| value > 0.0);
        is_usable.then(|| Estimate::paired(&first, &second))
    }

    /// For each side that all contrasts have, the geometric mean of each round's values.
    pub(crate) fn overall(contrasts: &[Self], metric: &Metric) -> [Vec<f64>; 2] {
        let mean = |cells: Option<Vec<&Cell>>| {
            let (cells, mut means) = (cells.unwrap_or_default(), Vec::new());
            for values in cells.iter().map(|cell| cell.values(metric)) {
                means.resize(values.len(), 1.0);
                means
                    .iter_mut()
                    .zip(values)
                    .for_each(|(mean, value)| *mean *= value.powf(1.0 / cells.len() as f64));
            }
            means
        };
        [
            contrasts.iter().map(|row| Some(row.first)).collect(),
            contrasts.iter().map(|row| row.second).collect(),
        ]
        .map(mean)
    }
}
