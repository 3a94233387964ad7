//! The result of `run` for other test harnesses: TAP and JUnit.

use maud::{PreEscaped, html};

use super::run::{RunReport, count};
use crate::runner::{Outcome, Status};

impl RunReport<'_> {
    /// Without a version line, which is what upstream's tests emit and every harness takes.
    pub(crate) fn tap(&self) -> String {
        let mut text = format!("1..{}\n", self.outcomes.len());
        for (number, outcome) in (1..).zip(self.outcomes) {
            let name = outcome.trial.to_string().replace('#', "\\#");
            text += &match &outcome.status {
                Status::Passed => format!("ok {number} - {name}\n"),
                Status::Skipped(reason) => format!("ok {number} - {name} # SKIP {reason}\n"),
                Status::Failed(report) => {
                    let lines = report.split(['\n', '\r']).map(|line| format!("# {line}\n"));
                    format!("not ok {number} - {name}\n{}", lines.collect::<String>())
                }
            };
        }
        text
    }

    pub(crate) fn junit(&self) -> String {
        // XML has no way to write most control characters.
        let printable = |text: &str| {
            text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
        };
        let seconds = |outcomes: &[Outcome]| {
            format!("{:.3}", outcomes.iter().map(Outcome::seconds).sum::<f64>())
        };
        let document = html! {
            (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
            testsuites name="subtap" tests=(self.outcomes.len()) failures=(count(self.outcomes, "failed"))
                errors="0" time=(format!("{:.3}", self.elapsed.as_secs_f64())) {
                @for (suite, outcomes) in self.suites() {
                    "\n"
                    testsuite name=(suite) tests=(outcomes.len()) failures=(count(outcomes, "failed"))
                        errors="0" skipped=(count(outcomes, "skipped")) time=(seconds(outcomes)) {
                        @for outcome in outcomes {
                            "\n"
                            testcase name=(outcome.trial) classname=(suite) time=(format!("{:.3}", outcome.seconds())) {
                                @match &outcome.status {
                                    Status::Passed => {}
                                    Status::Skipped(reason) => { skipped message=(reason) {} }
                                    Status::Failed(report) => {
                                        @let report = printable(report);
                                        failure message=(report.lines().next().unwrap_or_default()) { (report) }
                                    }
                                }
                            }
                        }
                    }
                }
            }
            "\n"
        };
        document.into_string()
    }
}
