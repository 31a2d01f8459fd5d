//! Makes a prefix hold exactly a set of locked packages.
