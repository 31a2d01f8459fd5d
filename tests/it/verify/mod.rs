//! `gpuenv verify`, and the native check and probes that it shares with `doctor`.

mod command;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod native;
pub mod prefix;
mod probes;
