//! `gpuenv doctor`.
