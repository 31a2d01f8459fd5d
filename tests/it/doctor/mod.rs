//! `gpuenv doctor` on environments, reports and other tools' locks.

mod environments;
mod locks;
mod reports;
