//! Tests of the `gpuenv` command as its users run it, against sources served on loopback.

mod doctor;
mod install;
mod kit;
mod live;
mod manifest;
mod policy;
mod solve;
mod source_builds;
mod sources;
mod verify;
