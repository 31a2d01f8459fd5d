//! Source archives, kept in the cache under their sha256.

use std::fs::File;
use std::io::{self, Read, Seek};

use super::scratch;
use crate::diagnostic::{Error, Result};
use crate::index::other_bytes;
use crate::model::{Package, Sha256};
use crate::progress::Amount;
use crate::session::Session;

const BUCKET: &str = "source-archives-v1";
const MOST_BYTES: u64 = 16 << 30;

/// A locked archive with its hash checked, to be read from the start.
pub fn open(session: &Session, package: &Package) -> Result<File> {
    let sha256 =
        package.sha256.ok_or_else(|| Error::refused(format!("{package} has no sha256")))?;
    let home = session.cache.bucket(BUCKET).join(sha256.to_string());
    if let Ok(mut cached) = File::open(&home)
        && has_hash(&mut cached, sha256)?
    {
        return Ok(cached);
    }
    let _task =
        session.progress.start(format!("Downloading {}", package.filename), Amount::Unknown);
    let source = session.registry.open_archive(package)?;
    let draft = scratch::draft(&session.cache, BUCKET).map_or_else(scratch::temporary, Ok)?;
    let path = draft.path().join("archive");
    let limit = package.size.unwrap_or(MOST_BYTES).saturating_add(1);
    io::copy(&mut source.take(limit), &mut fs_err::File::create(&path)?)?;
    let mut file = fs_err::File::open(&path)?.into_file();
    if !has_hash(&mut file, sha256)? {
        return Err(other_bytes(package));
    }
    // It can be downloaded again, so a read-only cache is no failure.
    let _ = std::fs::rename(path, home);
    Ok(file)
}

fn has_hash(file: &mut File, expected: Sha256) -> Result<bool> {
    let found = Sha256::of_reader(&*file)?;
    file.rewind()?;
    Ok(found == expected)
}
