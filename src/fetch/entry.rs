//! A cached document on disk: its converted form, then its [`Head`], then the head's length.
//! The file's modification time is when the source last confirmed it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::diagnostic::{Error, Result};

const DRAFT_PREFIX: &str = ".gpuenv-";
/// Writing an entry of this size is slow enough to be interrupted, and to pay for a look around.
const LARGE: u64 = 8 << 20;
const ABANDONED_AFTER: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// False records that the source has no such document.
    pub exists: bool,
    pub lifetime: Duration,
    pub etag: Option<String>,
    pub last_modified: Option<String>,
    /// The address after redirects, without secrets.
    pub url: String,
    pub body_sha256: [u8; 32],
}

/// A document in the form that its reader converted it to.
pub struct Document {
    pub(super) head: Head,
    file: File,
    path: PathBuf,
    size: u64,
}

impl Document {
    /// `None` for a missing or damaged entry.
    pub(super) fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let head_end = file.metadata().ok()?.len().checked_sub(2)?;
        let mut length = [0; 2];
        file.read_exact_at(&mut length, head_end).ok()?;
        let mut head = vec![0; u16::from_le_bytes(length).into()];
        let size = head_end.checked_sub(head.len() as u64)?;
        file.read_exact_at(&mut head, size).ok()?;
        let (stated_size, head): (u64, Head) = postcard::from_bytes(&head).ok()?;
        (stated_size == size).then(|| Self { head, file, path: path.to_owned(), size })
    }

    pub(super) fn age(&self) -> Duration {
        let confirmed = self.file.metadata().and_then(|status| status.modified()).ok();
        confirmed.and_then(|time| time.elapsed().ok()).unwrap_or(Duration::MAX)
    }

    /// In a cache that is read-only the entry stays old, which only costs a request.
    pub(super) fn confirm(&self, time: SystemTime) {
        let _ = self.file.set_modified(time);
    }

    pub(super) fn copy_to(&self, draft: &mut Draft) -> io::Result<u64> {
        const STEP: u64 = 1 << 20;
        for start in (0..self.size).step_by(STEP as usize) {
            draft.write_all(&self.read(start..self.size.min(start + STEP))?)?;
        }
        Ok(self.size)
    }

    /// The address after redirects, which relative links start from.
    pub fn url(&self) -> Result<url::Url> {
        self.head.url.parse().map_err(|_| self.damaged())
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start > range.end || range.end > self.size {
            return Err(self.damaged());
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start).map_err(|_| self.damaged())?;
        Ok(bytes)
    }

    /// The converted form, and after it the head, without copying them.
    pub fn map(&self) -> Result<memmap2::Mmap> {
        // SAFETY: an entry is never written in place: a new one takes its name.
        unsafe { memmap2::Mmap::map(&self.file) }.map_err(|_| self.damaged())
    }

    /// Closes the file: a solve holds hundreds of documents.
    pub fn into_path(self) -> PathBuf {
        self.path
    }

    pub fn damaged(&self) -> Error {
        Self::discard(&self.path)
    }

    /// Drops a damaged entry, so that the next command fetches it anew.
    pub fn discard(path: &Path) -> Error {
        let hint = match std::fs::remove_file(path) {
            Ok(()) => "it has been removed: run the command again",
            Err(_) => "delete it, then run the command again",
        };
        Error::io(format!("the cache entry {} is damaged", path.display())).hint(hint)
    }
}

/// An entry that is being written. It takes the old one's place only when it is whole.
pub struct Draft {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    size: u64,
}

impl Draft {
    /// With a read-only cache the entry lasts for this command only.
    pub fn new(path: &Path) -> Result<Self> {
        let in_cache = |folder: &Path| {
            std::fs::create_dir_all(folder).ok()?;
            let shared = PermissionsExt::from_mode(0o666);
            tempfile::Builder::new()
                .prefix(DRAFT_PREFIX)
                .permissions(shared)
                .tempfile_in(folder)
                .ok()
        };
        let file = path.parent().and_then(in_cache).map_or_else(NamedTempFile::new, Ok)?;
        Ok(Self { file: BufWriter::with_capacity(128 << 10, file), path: path.to_owned(), size: 0 })
    }

    pub fn finish(mut self, head: Head, confirmed: SystemTime) -> Result<Document> {
        let size = self.size;
        let encoded = postcard::to_stdvec(&(size, &head)).map_err(Error::io)?;
        self.write_all(&encoded)?;
        // A head too long for this field makes an entry that is never found valid.
        self.write_all(&(encoded.len() as u16).to_le_bytes())?;
        self.flush()?;
        let (file, _) = self.file.into_parts();
        let file = file.persist(&self.path).unwrap_or_else(|failed| failed.file.into_file());
        if let Some(folder) = self.path.parent().filter(|_| size >= LARGE) {
            remove_abandoned_drafts(folder);
        }
        let document = Document { head, file, path: self.path, size };
        document.confirm(confirmed);
        Ok(document)
    }

    fn failure(&self, cause: &io::Error) -> io::Error {
        Error::io(format!("cannot write {}: {cause}", self.path.display())).into()
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes).map_err(|cause| self.failure(&cause))?;
        self.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush().map_err(|cause| self.failure(&cause))
    }
}

fn remove_abandoned_drafts(folder: &Path) {
    let is_abandoned = |entry: &std::fs::DirEntry| {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX)
            && age() > Some(ABANDONED_AFTER)
    };
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten().filter(is_abandoned) {
        let _ = std::fs::remove_file(entry.path());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_entry_clears_old_drafts_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let files = [(".gpuenv-old", 2, false), (".gpuenv-new", 0, true), ("entry", 2, true)];
        for (name, age, _) in files {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_modified(SystemTime::now() - ABANDONED_AFTER * age).unwrap();
        }
        let mut draft = Draft::new(&folder.path().join("large")).unwrap();
        draft.write_all(&vec![0; LARGE as usize]).unwrap();
        draft.finish(Head::default(), SystemTime::now()).unwrap();
        assert_eq!(Document::open(&folder.path().join("large")).unwrap().size(), LARGE);
        for (name, _, stays) in files {
            assert_eq!(folder.path().join(name).exists(), stays, "{name}");
        }
    }
}
