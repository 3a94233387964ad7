//! Reading a stopped node's log for crashes, and for the messages that explain a failure.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader};

use super::Node;

const MOST_MESSAGES: usize = 6;
const MOST_LINES_OF_A_MESSAGE: usize = 8;
const MOST_CHARACTERS: usize = 400;

#[derive(Debug, Default)]
pub(crate) struct LogReview {
    /// The first sign of a crash or of a failed assertion.
    pub(crate) crash: Option<String>,
    /// The last warnings and errors, each once, with their details.
    messages: VecDeque<String>,
}

impl Node {
    pub(crate) fn review_log(&self) -> io::Result<LogReview> {
        LogReview::read(
            BufReader::new(File::open(&self.cluster().log)?),
            self.cluster().log_at_teardown.get(),
        )
    }
}

impl LogReview {
    /// Messages past `teardown` only tell of the teardown, but a crash counts anywhere.
    fn read(log: impl BufRead, teardown: u64) -> io::Result<Self> {
        let mut position = 0;
        let mut review = Self::default();
        let mut current: Vec<String> = Vec::new();
        for line in log.split(b'\n') {
            let line = line?;
            position += line.len() as u64 + 1;
            let line = String::from_utf8_lossy(&line);
            let (severity, text) = classify(&line);
            let continues = matches!(severity, "\t" | "DETAIL" | "HINT" | "CONTEXT");
            if !continues {
                review.remember(&std::mem::take(&mut current));
            }
            let is_crash = is_crash(severity, text);
            if is_crash && review.crash.is_none() {
                review.crash = Some(text.to_owned());
            }
            let is_notable = matches!(severity, "" | "WARNING" | "ERROR" | "FATAL")
                || text.starts_with("LOG:  invalid value")
                || text.starts_with("LOG:  unrecognized configuration")
                || text.contains("is outside the valid range for parameter") && severity == "LOG";
            let is_wanted = if continues { !current.is_empty() } else { is_crash || is_notable };
            if is_wanted
                && position <= teardown
                && current.len() < MOST_LINES_OF_A_MESSAGE
                && !is_teardown_noise(text)
            {
                current.push(format!("{text:.MOST_CHARACTERS$}"));
            }
        }
        review.remember(&current);
        Ok(review)
    }

    fn remember(&mut self, lines: &[String]) {
        let message = lines.join("\n");
        if !message.is_empty() {
            self.messages.retain(|earlier| *earlier != message);
            self.messages.push_back(message);
            if self.messages.len() > MOST_MESSAGES {
                self.messages.pop_front();
            }
        }
    }

    pub(crate) fn excerpt(&self) -> String {
        self.messages.iter().map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}

/// The severity, and the line without its prefix. Continued lines have the severity `\t`, and
/// lines written straight to standard error have none.
fn classify(line: &str) -> (&str, &str) {
    if line.starts_with('\t') {
        return ("\t", line);
    }
    match line.find(":  ") {
        Some(colon) => {
            let start = line[..colon].rfind(' ').map_or(0, |space| space + 1);
            (&line[start..colon], &line[start..])
        }
        None => ("", line),
    }
}

fn is_crash(severity: &str, text: &str) -> bool {
    match severity {
        "PANIC" => true,
        "" => text.starts_with("TRAP: "),
        "LOG" if text.starts_with("LOG:  statement: ") => false,
        "LOG" => {
            text.contains(") was terminated by signal ")
                || text == "LOG:  terminating any other active server processes"
        }
        _ => false,
    }
}

/// Before 14, an immediate stop makes every backend claim that another one crashed.
fn is_teardown_noise(text: &str) -> bool {
    text == "WARNING:  terminating connection because of crash of another server process"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn review(lines: &[&str]) -> LogReview {
        let prefixed = |line: &&str| match line.contains(":  ") && !line.starts_with('\t') {
            true => format!("2026-01-01 00:00:00.000 GMT [7] feed {line}\n"),
            false => format!("{line}\n"),
        };
        LogReview::read(lines.iter().map(prefixed).collect::<String>().as_bytes(), u64::MAX)
            .unwrap()
    }

    #[test]
    fn a_repeated_error_is_shown_once_with_its_details() {
        let attempt =
            ["LOG:  started", "ERROR:  clash", "DETAIL:  key 1", "\tmore", "STATEMENT:  x"];
        assert_eq!(review(&attempt.repeat(3)).excerpt(), "ERROR:  clash\nDETAIL:  key 1\n\tmore");
    }

    #[test]
    fn crashes_are_found_but_not_statements_that_quote_them() {
        let signal = "LOG:  server process (PID 9) was terminated by signal 11";
        for line in ["TRAP: failed Assert(\"x\")", "PANIC:  stuck spinlock", signal] {
            assert_eq!(review(&[line]).crash.as_deref(), Some(line));
            let quoted = [&*format!("LOG:  statement: SELECT '{line}"), &format!("\t{line}'")];
            assert_eq!(review(&quoted).crash, None);
        }
    }
}
