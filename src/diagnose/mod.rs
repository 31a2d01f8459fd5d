//! Reads environments, reports and locks that gpuenv did not make.
