//! `gpuenv export`.
