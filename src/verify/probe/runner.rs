//! One Python process for each probe, in a scratch folder and under a time limit.

use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use include_dir::{Dir, include_dir};

use super::{Outcome, ProbeStatus, Probes};
use crate::diagnostic::Result;

static SCRIPTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/policies/probes");

pub struct Runner<'a> {
    probes: &'a Probes<'a>,
    folder: tempfile::TempDir,
}

impl<'a> Runner<'a> {
    /// The scripts become files, because triton reads a kernel's source from its file.
    pub fn new(probes: &'a Probes<'a>) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("gpuenv-probe-").tempdir()?;
        for script in SCRIPTS.files() {
            fs_err::write(folder.path().join(script.path()), script.contents())?;
        }
        Ok(Self { probes, folder })
    }

    pub fn run(&self, arguments: &[String]) -> Result<Outcome> {
        let Some(python) = self.probes.environment.python() else {
            return Ok(Outcome::new(ProbeStatus::Skipped, "the environment has no bin/python"));
        };
        let scratch = tempfile::tempdir_in(self.folder.path())?;
        let (result, log) = (scratch.path().join("result"), scratch.path().join("log"));
        let output = fs_err::File::create(&log)?.into_file();
        let mut command = self.command(&python, &result);
        command.args(arguments).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let status = match command.spawn() {
            Ok(child) => wait(child, self.probes.time_limit)?,
            Err(cause) => return Ok(failed(format!("cannot start {}: {cause}", python.display()))),
        };
        let printed = String::from_utf8_lossy(&fs_err::read(&log)?).into_owned();
        printed.lines().for_each(|line| self.probes.progress.detail(line));
        let reported =
            std::fs::read(result).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Ok(reported.unwrap_or_else(|| match status {
            Some(status) => failed(
                last_error(&printed).unwrap_or_else(|| format!("Python ended with {status}")),
            ),
            None => failed(format!(
                "it did not finish in {} s (--probe-timeout sets the limit)",
                self.probes.time_limit.as_secs()
            )),
        }))
    }

    /// Nothing is written to the environment or to the person's caches, and triton compiles afresh.
    fn command(&self, python: &Path, result: &Path) -> Command {
        let mut command = Command::new(python);
        (self.probes.activate)(&mut command);
        command
            .current_dir(self.folder.path())
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .env_remove("PYTHONSAFEPATH")
            .env("TRITON_CACHE_DIR", self.folder.path().join("triton-cache"))
            .env("CUPY_CACHE_DIR", self.folder.path().join("cupy-cache"))
            .env("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
            .env("TF_FORCE_GPU_ALLOW_GROWTH", "true")
            .env("GPUENV_PROBE_ACCELERATOR", self.probes.host.accelerator.to_string())
            .env("GPUENV_PROBE_RESULT", result);
        command
    }
}

fn failed(detail: String) -> Outcome {
    Outcome::new(ProbeStatus::Failed, detail)
}

/// `None` if it had to be killed.
fn wait(mut child: Child, limit: Duration) -> std::io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill()?;
    child.wait().map(|_| None)
}

/// The first line after the frames of the last traceback.
fn last_error(printed: &str) -> Option<String> {
    let (_, frames) = printed.rsplit_once("Traceback (most recent call last):\n")?;
    let error = frames.lines().find(|line| !line.starts_with(' '))?;
    Some(error.chars().take(400).collect())
}
