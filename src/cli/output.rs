//! Where results go.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, OrSetup, Result};

const REMEDY: &str = "give --output a file in a directory that exists and is writable";

/// To standard output. A reader that has left, such as `head`, is no error.
pub(super) fn print(text: &str) -> Result {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => {
            result.or_setup("write to", Path::new("standard output"), "redirect it elsewhere")
        }
    }
}

/// To standard error.
pub(super) fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// The file that `--output` names, if any.
pub(super) struct Destination(Option<PathBuf>);

impl Destination {
    /// Finds out before the work whether its result can be written, and changes nothing.
    pub(super) fn check(path: Option<PathBuf>) -> Result<Self> {
        let path = path.filter(|path| path != Path::new("-"));
        if let Some(path) = &path {
            if path.is_file() && crate::record::read(path).is_ok() {
                let cause = format!("{} is a record, which --output would replace", path.display());
                return Err(Error::setup(cause, "choose another file"));
            }
            let is_new = path.symlink_metadata().is_err();
            std::fs::File::options()
                .append(true)
                .create(true)
                .open(path)
                .or_setup("write", path, REMEDY)?;
            if is_new {
                std::fs::remove_file(path).or_setup("write", path, REMEDY)?;
            }
        }
        Ok(Self(path))
    }

    pub(super) fn is_file(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn write(&self, text: &str) -> Result {
        match &self.0 {
            Some(path) => std::fs::write(path, text).or_setup("write", path, REMEDY),
            None => print(text),
        }
    }
}

/// The formats of a command whose result is not one for a test harness.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum PlainFormat {
    Pretty,
    Json,
}
