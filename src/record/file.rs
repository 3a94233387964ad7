//! Reading a record that came from anywhere, and writing one so that no round is lost.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{FORMAT, FORMAT_VERSION, Record};
use crate::error::{Error, OrSetup, Result};
use crate::input::read_text;

const LIMIT_MB: u64 = 64;
const READ_REMEDY: &str = "give a record as `subtap time`, `coverage` or `bench` wrote it";
const WRITE_REMEDY: &str = "give --output a file in a directory that exists and is writable";

pub(crate) fn read(path: &Path) -> Result<Record> {
    let text = read_text(path, LIMIT_MB, READ_REMEDY)?;
    let refuse =
        |cause: String, remedy| Error::setup(format!("{}: {cause:.400}", path.display()), remedy);
    let damaged =
        |cause| refuse(format!("the record is damaged: {cause}"), "ask for the file again");
    let cause = match serde_json::from_str::<Record>(&text) {
        Ok(record) if record.format == FORMAT && record.format_version == FORMAT_VERSION => {
            return record.check().map(|()| record).map_err(damaged);
        }
        Ok(_) => "its format version is not valid".to_owned(),
        Err(error) => error.to_string(),
    };

    // A file of another kind fails anywhere, so what it claims to be explains more.
    #[derive(Deserialize)]
    struct Claim {
        #[serde(default)]
        format: Value,
        #[serde(default)]
        format_version: Value,
    }
    Err(match serde_json::from_str::<Claim>(&text) {
        Err(_) if text.trim().is_empty() => refuse("the file is empty".into(), READ_REMEDY),
        Err(error) if error.is_eof() => {
            refuse(format!("the file is truncated: {error}"), "ask for the file again")
        }
        Err(error) if error.is_syntax() && !text.trim_start().starts_with('[') => {
            refuse(format!("not valid JSON: {error}"), READ_REMEDY)
        }
        Ok(claim) if claim.format == FORMAT => match claim.format_version.as_u64() {
            Some(version) if version > FORMAT_VERSION => refuse(
                format!(
                    "its format version, {version}, is newer than this subtap's, {FORMAT_VERSION}"
                ),
                "upgrade subtap",
            ),
            _ => damaged(cause),
        },
        _ => refuse("this JSON is not a subtap record".into(), READ_REMEDY),
    })
}

/// The file that a measurement is saved to, again after each round.
pub(crate) struct RecordFile {
    path: PathBuf,
    may_replace: bool,
    is_written: bool,
}

impl RecordFile {
    /// Without a path, the first unused `subtap-KIND-N.json` in the current directory.
    pub(crate) fn prepare(path: Option<PathBuf>, kind: &str, force: bool) -> Result<Self> {
        let path = path.unwrap_or_else(|| unused_name(&format!("subtap-{kind}")));
        if let Ok(existing) = path.symlink_metadata() {
            let cause = format!("{} already exists", path.display());
            if !existing.is_file() {
                return Err(Error::setup(cause + " and is not a plain file", WRITE_REMEDY));
            } else if !force {
                return Err(Error::setup(
                    cause,
                    "choose another --output, or add --force to replace it",
                ));
            }
        }
        let file = Self { path, may_replace: force, is_written: false };
        file.draft().or_setup("write", &file.path, WRITE_REMEDY)?;
        Ok(file)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn is_written(&self) -> bool {
        self.is_written
    }

    /// At any moment, even across a power cut, the file is the old record or the new one.
    pub(crate) fn save(&mut self, record: &Record) -> Result {
        self.replace(record).or_setup("write", &self.path, WRITE_REMEDY)?;
        self.is_written = true;
        Ok(())
    }

    fn replace(&mut self, record: &Record) -> io::Result<()> {
        let mut draft = self.draft()?;
        draft.write_all(&serde_json::to_vec(record)?)?;
        draft.write_all(b"\n")?;
        draft.as_file().sync_all()?;
        if self.may_replace || self.is_written {
            draft.persist(&self.path)?;
        } else {
            // Another run may have taken the name during the first round.
            while let Err(refused) = draft.persist_noclobber(&self.path) {
                if refused.error.kind() != io::ErrorKind::AlreadyExists {
                    return Err(refused.error);
                }
                draft = refused.file;
                self.path = unused_name(&self.path.with_extension("").to_string_lossy());
            }
        }
        File::open(self.directory())?.sync_all()
    }

    fn directory(&self) -> &Path {
        self.path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let as_umask_allows = Permissions::from_mode(0o666);
        tempfile::Builder::new()
            .prefix(".subtap-")
            .permissions(as_umask_allows)
            .tempfile_in(self.directory())
    }
}

fn unused_name(stem: &str) -> PathBuf {
    let mut names = (1_u64..).map(|number| PathBuf::from(format!("{stem}-{number}.json")));
    names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default()
}
