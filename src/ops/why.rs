//! `gpuenv why`.
