//! `gpuenv check`.
