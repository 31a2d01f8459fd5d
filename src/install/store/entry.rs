//! One unpacked archive in the store.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::listing::{Listing, Member};
use crate::diagnostic::{Error, Result};
use crate::files::write_atomic;
use crate::install::node::{Condition, Node, Scrutiny, Tree};
use crate::model::Sha256;

pub const FILES: &str = "files";
const LISTING: &str = "listing";

/// An entry whose files were all found as its listing has them.
pub struct Entry {
    pub archive: Sha256,
    pub listing: Listing,
    files: PathBuf,
}

pub enum Lookup {
    Sound(Entry),
    /// Some files have changed, as by an edit through a hard link. Holds each member that has not.
    Spoiled(Vec<Option<Node>>),
    Absent,
}

impl Entry {
    pub fn path(&self, member: &Member) -> PathBuf {
        self.files.join(&member.path)
    }

    /// `may_write` lets it record new times, so that a copied cache is hashed only once.
    pub fn look_up(folder: &Path, archive: Sha256, scrutiny: Scrutiny, may_write: bool) -> Lookup {
        let bytes = std::fs::read(folder.join(LISTING)).unwrap_or_default();
        let (Some(mut listing), Ok(tree)) = (decode(&bytes), Tree::open(&folder.join(FILES)))
        else {
            return Lookup::Absent;
        };
        let inspect = |member: &mut Member| {
            let condition = match member.node {
                Node::File(_) => tree.inspect(&member.path, &member.node, scrutiny),
                Node::Link(_) | Node::Folder => Condition::Intact,
            };
            if let Condition::Touched(time) = condition {
                member.node.set_modified(time);
            }
            condition
        };
        let conditions: Vec<_> =
            listing.members.par_iter_mut().with_min_len(64).map(inspect).collect();
        if conditions.iter().any(|condition| condition.is_damage()) {
            let members = listing.members.into_iter().zip(conditions);
            return Lookup::Spoiled(
                members
                    .map(|(member, found)| (!found.is_damage()).then_some(member.node))
                    .collect(),
            );
        }
        if may_write && conditions.iter().any(|condition| *condition != Condition::Intact) {
            // A read-only cache is hashed again next time.
            let _ = save(&listing, folder);
        }
        Lookup::Sound(Self { archive, listing, files: folder.join(FILES) })
    }

    /// Makes a verified folder the entry at `folder`. Others may be linking from an entry that is
    /// there already, so that one is mended file by file and never taken away.
    pub fn publish(
        fresh: &Path,
        mut listing: Listing,
        folder: &Path,
        archive: Sha256,
        found: Lookup,
    ) -> Result<Self> {
        save(&listing, fresh)?;
        if let Err(error) = fs_err::rename(fresh, folder) {
            if !folder.exists() {
                return Err(error.into());
            }
            let mut sound = match found {
                Lookup::Spoiled(sound) => sound.into_iter(),
                Lookup::Sound(_) | Lookup::Absent => Vec::new().into_iter(),
            };
            for member in &mut listing.members {
                match sound.next().flatten() {
                    Some(node) => member.node = node,
                    None if member.node.content().is_some() => move_file(member, fresh, folder)?,
                    None => {}
                }
            }
            save(&listing, folder)?;
        }
        Ok(Self { archive, listing, files: folder.join(FILES) })
    }
}

fn move_file(member: &Member, from: &Path, to: &Path) -> Result<()> {
    let [from, to] = [from, to].map(|folder| folder.join(FILES).join(&member.path));
    to.parent().map(fs_err::create_dir_all).transpose()?;
    Ok(fs_err::rename(from, to)?)
}

/// The listing ends with its own hash: nothing else vouches for the paths and hashes in it.
fn save(listing: &Listing, folder: &Path) -> Result<()> {
    let mut bytes = postcard::to_stdvec(listing).map_err(Error::io)?;
    bytes.extend(Sha256::of(&bytes).0);
    write_atomic(&folder.join(LISTING), &bytes)
}

fn decode(bytes: &[u8]) -> Option<Listing> {
    let (body, hash) = bytes.split_last_chunk()?;
    (Sha256::of(body).0 == *hash).then(|| postcard::from_bytes(body).ok()).flatten()
}
