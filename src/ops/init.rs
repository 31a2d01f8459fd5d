//! `gpuenv init`.
