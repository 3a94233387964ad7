//! Running gcov, and its JSON output.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Error, Result};

const CHOOSE_GCOV: &str = "install the gcov of the GCC that compiled the server (9 or later), and \
    name it with --gcov, as in --gcov gcov-14";

pub(crate) struct Gcov {
    program: PathBuf,
    pub(crate) version: String,
}

/// The counters of one object file.
#[derive(Deserialize)]
pub(super) struct Object {
    /// The compiler's, which relative source paths start from.
    #[serde(default)]
    pub(super) current_working_directory: PathBuf,
    pub(super) files: Vec<File>,
}

#[derive(Deserialize)]
pub(super) struct File {
    pub(super) file: PathBuf,
    pub(super) lines: Vec<Line>,
    pub(super) functions: Vec<Function>,
}

#[derive(Deserialize)]
pub(super) struct Line {
    pub(super) line_number: u32,
    /// Signed, as a process that exits in mid-function can leave an arc's count negative.
    pub(super) count: i64,
    #[serde(default)]
    pub(super) function_name: String,
}

#[derive(Deserialize)]
pub(super) struct Function {
    pub(super) name: String,
    pub(super) start_line: u32,
    pub(super) execution_count: i64,
}

impl Gcov {
    pub(crate) fn find(program: &Path) -> Result<Self> {
        let mut gcov = Self { program: program.to_owned(), version: String::new() };
        if !String::from_utf8_lossy(&gcov.run(&["--help".as_ref()])?.stdout)
            .contains("--json-format")
        {
            return Err(Error::setup(
                format!("{} cannot write JSON", program.display()),
                CHOOSE_GCOV,
            ));
        }
        let version = gcov.run(&["--version".as_ref()])?.stdout;
        gcov.version = String::from_utf8_lossy(&version).lines().next().unwrap_or_default().into();
        Ok(gcov)
    }

    /// The `.gcno` file must be beside the counters. gcov writes nothing.
    pub(super) fn read(&self, counters: &Path) -> Result<Object> {
        let output = self.run(&["--json-format".as_ref(), "--stdout".as_ref(), counters])?;
        crate::interrupt::check()?;
        // gcov only warns of these, and goes on to report that nothing ran.
        let complaints = String::from_utf8_lossy(&output.stderr);
        let failure = |cause: String, remedy| Error::setup(cause, remedy).with("gcov", &complaints);
        if complaints.contains("prefer") {
            let cause =
                format!("{} does not match the compiler that built the server", self.version);
            return Err(failure(cause, CHOOSE_GCOV));
        }
        if complaints.contains("mismatch") {
            let cause = "the build tree has been compiled again since the server was installed";
            return Err(failure(cause.into(), "install the server again from that tree"));
        }
        let object =
            serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success());
        object
            .ok_or_else(|| failure(format!("gcov cannot read {}", counters.display()), CHOOSE_GCOV))
    }

    fn run(&self, args: &[&Path]) -> Result<std::process::Output> {
        // As a string, so that a bare name is looked up on PATH.
        let command = duct::cmd(self.program.as_os_str(), args).env("LC_ALL", "C").stdin_null();
        command.stdout_capture().stderr_capture().unchecked().run().map_err(|error| {
            Error::setup(format!("cannot run {}: {error}", self.program.display()), CHOOSE_GCOV)
        })
    }
}
