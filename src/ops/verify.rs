//! `gpuenv verify`.
