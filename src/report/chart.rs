//! Plots for the HTML reports. They are laid out in percent, so that they fit any screen.

use maud::{Markup, html};

use super::document::printable;
use super::figures::{interval, number};
use crate::timing::statistics::{Estimate, Finding};

pub(crate) enum Chart {
    /// Ratios with their intervals, and what it means to lie below and above 1.
    Ratios { below: String, above: String, points: Vec<Point> },
    /// A bar for each name, made of the same parts.
    Stacks { parts: &'static [&'static str], unit: &'static str, bars: Vec<(String, Vec<f64>)> },
}

pub(crate) struct Point {
    pub(super) name: String,
    pub(super) estimate: Estimate,
    pub(super) finding: Finding,
}

impl Chart {
    pub(super) fn markup(&self) -> Markup {
        match self {
            Self::Ratios { below, above, points } => ratios(below, above, points),
            Self::Stacks { parts, unit, bars } => stacks(parts, unit, bars),
        }
    }
}

/// On a logarithmic axis with 1 in the middle. An interval far wider than the rest is cut off.
fn ratios(below: &str, above: &str, points: &[Point]) -> Markup {
    let reach_of = |point: &Point| {
        let (ratio, ends) = (point.estimate.ratio().ln().abs(), point.estimate.interval());
        let farthest = ends.map_or(ratio, |(low, high)| low.ln().abs().max(high.ln().abs()));
        farthest.min(ratio + 0.7)
    };
    let needed = points.iter().map(reach_of).fold(0.0, f64::max).exp();
    let limit =
        [1.1, 1.25, 1.5, 2.0, 4.0, 10.0, 25.0, 100.0].into_iter().find(|&limit| limit >= needed);
    let limit: f64 = limit.unwrap_or(needed);
    let at = |ratio: f64| 50.0 + 50.0 * (ratio.ln() / limit.ln()).clamp(-1.0, 1.0);
    html! {
        figure.plot {
            .row.axis { span {} .track { span { "← " (below) } span { (above) " →" } } span {} }
            @for Point { name, estimate, finding } in points {
                @let class = match finding {
                    Finding::SecondIsLower => "below",
                    Finding::SecondIsHigher => "above",
                    _ => "level",
                };
                .row {
                    span.name { (printable(name)) }
                    .track.ratio.(class) {
                        @if let Some((low, high)) = estimate.interval() {
                            i style=(format!("left:{:.1}%;right:{:.1}%", at(low), 100.0 - at(high))) {}
                        }
                        b style=(format!("left:{:.1}%", at(estimate.ratio()))) {}
                    }
                    span.value { (number(estimate.ratio())) " " small { (interval(estimate)) } }
                }
            }
            .row.axis { span {} .track { @for tick in [1.0 / limit, 1.0, limit] { span { (number(tick)) } } } span {} }
        }
    }
}

fn stacks(parts: &[&str], unit: &str, bars: &[(String, Vec<f64>)]) -> Markup {
    let longest =
        bars.iter().map(|(_, values)| values.iter().sum()).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        figure.plot {
            figcaption { @for (n, part) in parts.iter().enumerate() { span { i.(format!("part{n}")) {} (part) } } }
            @for (name, values) in bars {
                .row {
                    span.name { (printable(name)) }
                    .track.stack {
                        @for (n, (part, value)) in parts.iter().zip(values).enumerate() {
                            i.(format!("part{n}")) style=(format!("width:{:.2}%", 100.0 * value / longest))
                                title=(format!("{part}: {} {unit}", number(*value))) {}
                        }
                    }
                    span.value { (number(values.iter().sum())) " " (unit) }
                }
            }
        }
    }
}
