//! The unified diff of two builds' text files.

use std::time::Duration;

use crate::content::{self, Change, FileChange};
use crate::diagnostic::Result;
use crate::model::Package;
use crate::session::Session;

/// After this the diff of one file is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

pub fn unified(session: &Session, [a, b]: [&Package; 2], files: &[FileChange]) -> Result<String> {
    let mut files: Vec<_> = files.iter().filter(|file| !content::is_compiled(&file.path)).collect();
    // A long added file must not bury the one changed line.
    files.sort_by_key(|file| file.change != Change::Modified);
    let read = |package, lacking: Change| {
        let held = files.iter().filter(|file| file.change != lacking);
        content::read_files(
            session,
            package,
            &held.map(|file| file.path.as_str()).collect::<Vec<_>>(),
        )
    };
    let (old, new) = (read(a, Change::Added)?, read(b, Change::Removed)?);
    let mut patch = String::new();
    for FileChange { path, change, .. } in files {
        let side = |bytes: Option<&Vec<u8>>, folder, is_absent| match bytes {
            _ if is_absent => Some(("/dev/null".to_owned(), String::new())),
            Some(bytes) if !bytes.contains(&0) => {
                Some((format!("{folder}/{path}"), String::from_utf8_lossy(bytes).into_owned()))
            }
            _ => None,
        };
        let before = side(old.get(path), "a", *change == Change::Added);
        let after = side(new.get(path), "b", *change == Change::Removed);
        if let Some(((old_name, old), (new_name, new))) = before.zip(after) {
            let diff = similar::TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new);
            patch += &diff.unified_diff().header(&old_name, &new_name).to_string();
        }
    }
    Ok(patch)
}
