//! Reading the text files that users hand to subtap.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, OrSetup, Result};

/// The file's UTF-8 text without a byte order mark.
pub(crate) fn read_text(path: &Path, limit_mb: u64, remedy: &str) -> Result<String> {
    let limit = limit_mb << 20;
    let mut bytes = Vec::new();
    let file = File::open(path).or_setup("open", path, remedy)?;
    file.take(limit + 1).read_to_end(&mut bytes).or_setup("read", path, remedy)?;
    if bytes.len() as u64 > limit {
        let cause = format!("{} is larger than the limit of {limit_mb} MB", path.display());
        return Err(Error::setup(cause, remedy));
    }
    let mut text = String::from_utf8(bytes).or_setup("read", path, "save the file as UTF-8")?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}
