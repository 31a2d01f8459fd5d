//! What a backend prints. It is kept only if the backend fails.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use tempfile::NamedTempFile;

use super::facts::FACTS;
use crate::cache::Cache;
use crate::diagnostic::{Error, Result};
use crate::model::ProjectName;

const BUCKET: &str = "build-logs-v1";
const SEARCHED_BYTES: u64 = 1 << 20;
const SHOWN_LINES: usize = 20;
const SHOWN_COLUMNS: usize = 300;

pub struct Log(NamedTempFile);

impl Log {
    pub fn new(cache: &Cache, name: &ProjectName) -> Result<Self> {
        let (bucket, prefix) = (cache.bucket(BUCKET), format!("{name}-"));
        let mut builder = tempfile::Builder::new();
        builder.prefix(&prefix).suffix(".log").append(true);
        let in_cache = std::fs::create_dir_all(&bucket).and_then(|()| builder.tempfile_in(bucket));
        Ok(Self(in_cache.or_else(|_| builder.tempfile())?))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn writer(&self) -> Result<File> {
        Ok(self.0.as_file().try_clone()?)
    }

    /// Keeps the log, and tells of its end, of its place, and of the way out if one is known.
    pub fn failure(mut self, name: &ProjectName, cause: &str) -> Error {
        self.0.disable_cleanup(true);
        let text = self.end().unwrap_or_default();
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        let start = lines.len().saturating_sub(SHOWN_LINES);
        // A compiler's complaint is often followed by pages of the build tool's own.
        let complaint = lines[..start].iter().find(|line| line.contains(" error: "));
        let shown = complaint.into_iter().flat_map(|line| [line, &"..."]).chain(&lines[start..]);
        let quoted: String = shown.map(|line| format!("\n  | {}", printable(line))).collect();
        let error = Error::refused(format!("{cause}{quoted}"));
        let error = FACTS.advice(name, &text).into_iter().fold(error, Error::hint);
        error.hint(format!("the full log is {}", self.path().display()))
    }

    fn end(&self) -> std::io::Result<String> {
        let mut file = File::open(self.path())?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SEARCHED_BYTES)))?;
        let mut bytes = Vec::new();
        file.take(SEARCHED_BYTES).read_to_end(&mut bytes)?;
        Ok(console::strip_ansi_codes(&String::from_utf8_lossy(&bytes)).into_owned())
    }
}

fn printable(line: &str) -> String {
    line.chars().map(|c| if c.is_control() { ' ' } else { c }).take(SHOWN_COLUMNS).collect()
}
