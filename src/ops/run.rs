//! `gpuenv run`.
