//! Checks an installed environment: native libraries and probes.
