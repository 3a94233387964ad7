//! Errors and warnings that a server sends to a client.

use std::fmt;

use tokio_postgres::error::DbError;

use crate::error::{Error, Result};

/// An error, warning or notice. It prints as psql shows it, with the SQLSTATE.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// `ERROR`, `WARNING`, `NOTICE` and so on.
    pub severity: String,
    /// The five-character code, such as `23505`.
    pub sqlstate: String,
    /// The primary message.
    pub text: String,
    /// The DETAIL field.
    pub detail: Option<String>,
    /// The HINT field.
    pub hint: Option<String>,
}

impl Message {
    pub(super) fn new(sent: &DbError) -> Self {
        Self {
            severity: sent.severity().to_owned(),
            sqlstate: sent.code().code().to_owned(),
            text: sent.message().to_owned(),
            detail: sent.detail().map(str::to_owned),
            hint: sent.hint().map(str::to_owned),
        }
    }

    /// Fails unless each fragment is somewhere in the SQLSTATE, text, detail or hint.
    #[track_caller]
    pub fn assert_contains(&self, fragments: &[&str]) -> Result {
        let whole = self.to_string();
        match fragments.iter().find(|fragment| !whole.contains(**fragment)) {
            Some(missing) => {
                Err(Error::new("wrong message").with("lacks", missing).with("got", whole))
            }
            None => Ok(()),
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:  {}: {}", self.severity, self.sqlstate, self.text)?;
        for (label, field) in [("DETAIL", &self.detail), ("HINT", &self.hint)] {
            if let Some(text) = field {
                write!(f, "\n{label}:  {text}")?;
            }
        }
        Ok(())
    }
}
