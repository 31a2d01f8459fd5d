//! A commit as a temporary working tree. It has the history and the tags, from which backends
//! compute versions.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::command::Git;
use super::repository::{Remote, Repository};
use crate::build::scratch;
use crate::diagnostic::{Error, Result};
use crate::session::Session;

const DEEPEST_SUBMODULE: usize = 8;

pub struct Checkout {
    temporary: TempDir,
    /// The top one first. The working trees borrow their objects.
    repositories: Vec<Repository>,
}

impl Checkout {
    /// Without submodules, which can be large and which stated metadata does not need.
    pub fn new(session: &Session, address: &str, rev: Option<&str>, commit: &str) -> Result<Self> {
        let mut repository = Repository::open(session, Remote::new(&session.root, address));
        repository.obtain(commit, rev)?;
        let mut checkout = Self { temporary: scratch::temporary()?, repositories: Vec::new() };
        check_out(&repository, commit, &checkout.folder())?;
        checkout.repositories.push(repository);
        Ok(checkout)
    }

    pub fn folder(&self) -> PathBuf {
        self.temporary.path().join("source")
    }

    pub fn add_submodules(&mut self, session: &Session) -> Result<()> {
        let [top] = &self.repositories[..] else { return Ok(()) };
        let mut pending = vec![(self.folder(), top.remote.clone(), 0)];
        while let Some((parent, remote, depth)) = pending.pop() {
            for Submodule { path, address, commit } in submodules(&parent)? {
                if depth == DEEPEST_SUBMODULE {
                    let message = format!("its submodules nest more than {DEEPEST_SUBMODULE} deep");
                    return Err(Error::refused(message));
                }
                let mut repository = Repository::open(session, remote.submodule(&address));
                let blame = |error: Error| error.context(format_args!("submodule `{path}`"));
                repository.obtain(&commit, None).map_err(blame)?;
                check_out(&repository, &commit, &parent.join(&path)).map_err(blame)?;
                pending.push((parent.join(path), repository.remote.clone(), depth + 1));
                self.repositories.push(repository);
            }
        }
        Ok(())
    }
}

/// What `git clone --shared` does, which refuses a repository that another user owns.
fn check_out(repository: &Repository, commit: &str, folder: &Path) -> Result<()> {
    Git::new().args(["init", "--quiet", "--template="]).arg(folder).bytes()?;
    let objects = repository.folder.join("objects").into_os_string();
    fs_err::write(folder.join(".git/objects/info/alternates"), objects.as_encoded_bytes())?;
    let shallow = repository.folder.join("shallow");
    if shallow.exists() {
        fs_err::copy(shallow, folder.join(".git/shallow"))?;
    }
    let list = ["for-each-ref", "--format=create %(refname) %(objectname)", "refs/tags"];
    let tags = String::from_utf8_lossy(&repository.git().args(list).bytes()?).into_owned();
    Git::within(folder).args(["update-ref", "--stdin"]).input(&tags)?.bytes()?;
    let origin = ["remote", "add", "--", "origin", &repository.remote.address];
    Git::within(folder).args(origin).bytes()?;
    Git::within(folder).args(["checkout", "--quiet", "--detach", commit, "--"]).bytes().map(drop)
}

struct Submodule {
    path: String,
    address: String,
    commit: String,
}

/// Those that the commit has, that `.gitmodules` gives an address for, and does not switch off.
fn submodules(folder: &Path) -> Result<Vec<Submodule>> {
    if !folder.join(".gitmodules").is_file() {
        return Ok(Vec::new());
    }
    let list = ["config", "--null", "--file", ".gitmodules", "--list"];
    let settings = Git::within(folder).args(list).text()?;
    let settings: Vec<_> = settings.split('\0').filter_map(|pair| pair.split_once('\n')).collect();
    let submodule = |entry: &str| {
        let (stage, path) = entry.strip_prefix("160000 ")?.split_once('\t')?;
        let section = settings.iter().filter(|(_, value)| value.trim_end_matches('/') == path);
        let section = section.filter_map(|(key, _)| key.strip_suffix(".path")).next()?;
        let setting = |name: &str| {
            let key = format!("{section}.{name}");
            settings.iter().rfind(|(found, _)| *found == key).map(|(_, value)| *value)
        };
        let address = setting("url").filter(|_| setting("update") != Some("none"))?.to_owned();
        let commit = stage.split(' ').next()?.to_owned();
        Some(Submodule { path: path.to_owned(), address, commit })
    };
    let entries = Git::within(folder).args(["ls-files", "-z", "--stage"]).text()?;
    Ok(entries.split('\0').filter_map(submodule).collect())
}
