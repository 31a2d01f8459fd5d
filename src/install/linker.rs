//! Makes one file of an environment from its copy in the store, in the cheapest way that works.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use rattler::install::link::copy_and_replace_placeholders;
use rattler_conda_types::Subdir;
use rattler_conda_types::package::FileMode;

use super::node::{self, Content};
use crate::diagnostic::{Error, Result};
use crate::model::Sha256;

const MODE_VARIABLE: &str = "GPUENV_LINK_MODE";

/// Remembers which ways the filesystems have refused.
pub struct Linker {
    can_reflink: AtomicBool,
    can_hard_link: AtomicBool,
}

impl Linker {
    pub fn from_env() -> Result<Self> {
        let can_link = match std::env::var(MODE_VARIABLE).unwrap_or_default().as_str() {
            "" | "auto" => true,
            "copy" => false,
            other => {
                return Err(Error::input(format!("{MODE_VARIABLE} is `{other}`"))
                    .hint("set it to `auto` or `copy`"));
            }
        };
        Ok(Self { can_reflink: can_link.into(), can_hard_link: can_link.into() })
    }

    /// `may_share` allows a hard link, through which an edit would reach the store.
    pub fn link(
        &self,
        from: &Path,
        to: &Path,
        content: &Content,
        may_share: bool,
    ) -> Result<Content> {
        if self.can_reflink.load(Ordering::Relaxed) {
            match reflink_copy::reflink(from, to) {
                Ok(()) => return Ok(dated_like(from, &fs_err::File::open(to)?, content)?),
                Err(_) => self.can_reflink.store(false, Ordering::Relaxed),
            }
        }
        if may_share && self.can_hard_link.load(Ordering::Relaxed) {
            match std::fs::hard_link(from, to) {
                Ok(()) => return Ok(content.clone()),
                Err(error) if error.kind() == ErrorKind::TooManyLinks => {}
                Err(_) => self.can_hard_link.store(false, Ordering::Relaxed),
            }
        }
        let mut copy = node::create(to, content.executable)?;
        io::copy(fs_err::File::open(from)?.file_mut(), copy.file_mut())
            .map_err(|cause| cannot_write(to, cause))?;
        Ok(dated_like(from, &copy, content)?)
    }
}

/// A copy keeps the original's time, on which shipped bytecode depends.
fn dated_like(original: &Path, copy: &fs_err::File, content: &Content) -> io::Result<Content> {
    let modified = node::finish(copy, fs_err::metadata(original)?.modified().ok())?;
    Ok(Content { modified, ..content.clone() })
}

fn cannot_write(path: &Path, cause: io::Error) -> Error {
    Error::io(format!("cannot write {}: {cause}", path.display()))
}

/// A file that holds a stand-in for the environment's path.
pub struct Relocation<'a> {
    pub from: &'a Path,
    pub content: &'a Content,
    pub placeholder: &'a str,
    pub binary: bool,
    pub prefix: &'a str,
}

impl Relocation<'_> {
    /// What [`Self::write`] would make.
    pub fn preview(&self) -> Result<Content> {
        let mut bytes = Vec::new();
        self.render(&self.read()?, &mut bytes)?;
        let bytecode_header = self.content.bytecode_header;
        Ok(Content { bytecode_header, ..Content::of(&bytes, self.content.executable) })
    }

    pub fn write(&self, to: &Path) -> Result<Content> {
        let original = self.read()?;
        let mut writer = BufWriter::new(node::create(to, self.content.executable)?);
        self.render(&original, &mut writer)?;
        writer.flush()?;
        drop(writer);
        if cfg!(target_os = "macos") && self.binary && is_mach_o(&original) {
            sign(to)?;
        }
        let mut file = fs_err::File::open(to)?;
        Ok(Content {
            sha256: Sha256::of_reader(&mut file)?.0,
            size: file.metadata()?.len(),
            modified: node::finish(&file, None)?,
            ..self.content.clone()
        })
    }

    fn read(&self) -> Result<Vec<u8>> {
        if self.binary && self.prefix.len() > self.placeholder.len() {
            return Err(Error::input(format!(
                "it has room for an environment path of {} bytes, and {} is longer",
                self.placeholder.len(),
                self.prefix
            ))
            .hint("choose a shorter path with --prefix"));
        }
        Ok(fs_err::read(self.from)?)
    }

    fn render(&self, original: &[u8], to: impl Write) -> io::Result<()> {
        let mode = if self.binary { FileMode::Binary } else { FileMode::Text };
        let system = if cfg!(target_os = "macos") { Subdir::OsxArm64 } else { Subdir::Linux64 };
        copy_and_replace_placeholders(original, to, self.placeholder, self.prefix, &system, mode)
    }
}

fn is_mach_o(bytes: &[u8]) -> bool {
    matches!(bytes, [0xCF, 0xFA, 0xED, 0xFE, ..] | [0xCA, 0xFE, 0xBA, 0xBE, ..])
}

/// Apple silicon runs no code whose signature an edit has broken.
fn sign(path: &Path) -> Result<()> {
    let options = ["--sign", "-", "--force", "--preserve-metadata=entitlements"];
    let cause = match Command::new("/usr/bin/codesign").args(options).arg(path).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::io(format!("cannot sign {}: {cause}", path.display())))
}
