//! `gpuenv sync`.
