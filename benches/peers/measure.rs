//! Wall time and peak memory of one command.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::Result;

/// A child's peak memory starts at its parent's, so commands are started from a fresh, small copy
/// of this program rather than from the one that holds the mirror.
pub const LAUNCH: &str = "--launch";

#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub seconds: f64,
    pub peak_bytes: f64,
    pub requests: f64,
    pub bytes: f64,
}

impl Sample {
    /// The median of each field.
    pub fn median(samples: &[Self]) -> Self {
        let median = |field: fn(&Self) -> f64| {
            let mut values: Vec<_> = samples.iter().map(field).collect();
            values.sort_by(f64::total_cmp);
            (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
        };
        Self {
            seconds: median(|sample| sample.seconds),
            peak_bytes: median(|sample| sample.peak_bytes),
            requests: median(|sample| sample.requests),
            bytes: median(|sample| sample.bytes),
        }
    }
}

/// A command to which the measured program and its arguments are added.
pub fn launcher() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(LAUNCH);
    Ok(command)
}

/// Runs a [`launcher`] command, which must succeed.
pub fn measure(command: &mut Command) -> Result<Sample> {
    let output = command.stdin(Stdio::null()).output()?;
    match String::from_utf8_lossy(&output.stdout).trim().split_once(' ') {
        Some((seconds, peak)) if output.status.success() => {
            Ok(Sample { seconds: seconds.parse()?, peak_bytes: peak.parse()?, ..Sample::default() })
        }
        _ => {
            let arguments: Vec<_> = command.get_args().skip(1).collect();
            eprintln!("{}", String::from_utf8_lossy(&output.stderr));
            Err(format!("{arguments:?} failed").into())
        }
    }
}

pub fn launch(command: &[OsString]) -> Result<()> {
    let (program, arguments) = command.split_first().ok_or("nothing to launch")?;
    let start = Instant::now();
    let status = Command::new(program).args(arguments).stdout(Stdio::null()).status()?;
    let seconds = start.elapsed().as_secs_f64();
    // SAFETY: `rusage` is plain integers, for which zero is valid, and `getrusage` only fills it in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    println!("{seconds} {}", usage.ru_maxrss * unit);
    if status.success() { Ok(()) } else { Err(status.to_string().into()) }
}
