//! How long operations tell the person what is happening, without printing themselves.

use std::fmt::Display;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Warning,
    Status,
    /// Shown with `--verbose`.
    Detail,
}

/// The size of a piece of work.
#[derive(Clone, Copy, Debug)]
pub enum Amount {
    Unknown,
    Bytes(u64),
    Items(u64),
}

pub trait Reporter: Send + Sync {
    fn message(&self, level: Level, text: &str);
    fn start(&self, label: &str, amount: Amount) -> Box<dyn Task>;
}

/// Work under way. Dropping it ends it.
pub trait Task: Send + Sync {
    fn advance(&self, by: u64);
}

#[derive(Clone)]
pub struct Progress(Arc<dyn Reporter>);

impl Progress {
    pub fn new(reporter: impl Reporter + 'static) -> Self {
        Self(Arc::new(reporter))
    }

    pub fn warn(&self, text: impl Display) {
        self.0.message(Level::Warning, &text.to_string());
    }

    pub fn status(&self, text: impl Display) {
        self.0.message(Level::Status, &text.to_string());
    }

    pub fn detail(&self, text: impl Display) {
        self.0.message(Level::Detail, &text.to_string());
    }

    pub fn start(&self, label: impl Display, amount: Amount) -> Box<dyn Task> {
        self.0.start(&label.to_string(), amount)
    }
}

/// Reports nothing.
pub struct Silent;

impl Reporter for Silent {
    fn message(&self, _: Level, _: &str) {}

    fn start(&self, _: &str, _: Amount) -> Box<dyn Task> {
        Box::new(Self)
    }
}

impl Task for Silent {
    fn advance(&self, _: u64) {}
}
