//! Other tools' requirement files, in and out.
