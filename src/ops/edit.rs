//! `gpuenv edit`.
