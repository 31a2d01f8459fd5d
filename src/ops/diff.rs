//! `gpuenv diff`.
