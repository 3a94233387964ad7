//! The one error type: what went wrong, where in a case, and the evidence.

use std::fmt;
use std::panic::Location;

/// The result of a case, or of one step of it.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a case failed. Any [`std::error::Error`] converts into it with `?`.
pub struct Error(Box<Report>);

struct Report {
    kind: Kind,
    message: String,
    details: Vec<(String, String)>,
    place: Option<String>,
}

/// What the runner does about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The trial fails.
    Check,
    /// No trial can work, so the run ends with one message.
    Setup,
    /// The run ends because of this signal.
    Interrupted(i32),
}

impl Error {
    /// A failure at the caller's line.
    #[track_caller]
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(Kind::Check, message).at(Location::caller())
    }

    /// Adds a labelled block of evidence under the message.
    #[must_use]
    pub fn with(mut self, label: impl Into<String>, text: impl fmt::Display) -> Self {
        self.0.details.push((label.into(), text.to_string()));
        self
    }

    pub(crate) fn of_kind(kind: Kind, message: impl Into<String>) -> Self {
        Self(Box::new(Report { kind, message: message.into(), details: Vec::new(), place: None }))
    }

    pub(crate) fn setup(cause: impl Into<String>, remedy: impl fmt::Display) -> Self {
        Self::of_kind(Kind::Setup, cause).with("remedy", remedy)
    }

    /// Keeps the evidence of a failure that turns out to be the set-up's fault.
    pub(crate) fn into_setup(
        mut self,
        cause: impl Into<String>,
        remedy: impl fmt::Display,
    ) -> Self {
        if !self.ends_run() {
            let symptom = std::mem::replace(&mut self.0.message, cause.into());
            self.0.details.insert(0, ("seen".into(), symptom));
            self.0.kind = Kind::Setup;
            self.0.place = None;
            return self.with("remedy", remedy);
        }
        self
    }

    pub(crate) fn at(mut self, location: &Location<'_>) -> Self {
        if !self.ends_run() {
            self.0.place = Some(format!("{}:{}", location.file(), location.line()));
        }
        self
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.kind
    }

    pub(crate) fn ends_run(&self) -> bool {
        matches!(self.0.kind, Kind::Setup | Kind::Interrupted(_))
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }
}

impl<E: std::error::Error> From<E> for Error {
    #[track_caller]
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LABEL_WIDTH: usize = 8;
        if let Some(place) = &self.0.place {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.0.message)?;
        for (label, text) in &self.0.details {
            let label = format!("{label}:");
            let mut lines = text.lines();
            if label.len() < LABEL_WIDTH {
                write!(f, "\n  {label:LABEL_WIDTH$}{}", lines.next().unwrap_or_default())?;
            } else {
                write!(f, "\n  {label}")?;
            }
            for line in lines {
                write!(f, "\n  {:LABEL_WIDTH$}{line}", "")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Fails the case at this line unless the condition holds.
///
/// ```
/// # fn check(before: u32, after: u32) -> subtap::Result {
/// subtap::ensure!(after > before, "the counter went from {before} to {after}");
/// # Ok(()) }
/// # assert!(check(1, 2).is_ok() && check(2, 2).is_err());
/// ```
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return ::std::result::Result::Err($crate::Error::new(::std::format!($($message)+)));
        }
    }};
}

/// Gives a step's error the line of the case that called it, which `async fn` cannot do.
/// The box keeps the cases' state machines small.
#[track_caller]
pub(crate) fn located<T>(step: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    let (location, step) = (Location::caller(), Box::pin(step));
    async move { step.await.map_err(|error| error.at(location)) }
}

/// Turns the failure of a file operation into a set-up error.
pub(crate) trait OrSetup<T> {
    fn or_setup(self, action: &str, path: &std::path::Path, remedy: &str) -> Result<T>;
}

impl<T, E: fmt::Display> OrSetup<T> for std::result::Result<T, E> {
    fn or_setup(self, action: &str, path: &std::path::Path, remedy: &str) -> Result<T> {
        self.map_err(|error| {
            Error::setup(format!("cannot {action} {}: {error}", path.display()), remedy)
        })
    }
}
