//! What goes wrong: errors stop a command, findings describe a stack.

mod error;
mod finding;

pub use error::{Error, ErrorKind, Result, near_miss};
pub use finding::{Code, Finding, Severity};
