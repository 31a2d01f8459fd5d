//! `gpuenv cache`.
