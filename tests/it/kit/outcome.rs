//! How a command ended. A failed assertion shows the command and all that it printed.

use std::fmt::{self, Display};
use std::process::{Command, Output};

use serde_json::Value;

pub struct Outcome {
    pub command: String,
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {line}: {error}"));
        Self { command: line, ..output.into() }
    }

    #[track_caller]
    fn require(self, holds: bool, expectation: impl Display) -> Self {
        assert!(holds, "expected {expectation}\n{self}");
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let holds = self.code == Some(code);
        self.require(holds, format!("exit code {code}"))
    }

    /// Success, and this output apart from surrounding white space.
    #[track_caller]
    pub fn stdout_is(self, text: &str) -> Self {
        let holds = self.stdout.trim() == text.trim();
        self.success().require(holds, format!("stdout to be `{text}`"))
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        let holds = self.stdout.contains(text);
        self.require(holds, format!("`{text}` on stdout"))
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        let holds = self.stderr.contains(text);
        self.require(holds, format!("`{text}` on stderr"))
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let holds = self.stdout.contains(text) || self.stderr.contains(text);
        self.require(holds, format!("`{text}` in the output"))
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let holds = !self.stdout.contains(text) && !self.stderr.contains(text);
        self.require(holds, format!("no `{text}` in the output"))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON on stdout: {error}\n{self}"),
        }
    }

    /// Each finding of a JSON report as `SEVERITY CODE`, such as `error driver-too-old`.
    #[track_caller]
    pub fn findings(&self) -> Vec<String> {
        let describe = |finding: &Value| {
            ["severity", "code"].map(|key| finding[key].as_str().unwrap()).join(" ")
        };
        self.json()["findings"]
            .as_array()
            .expect("a list of findings")
            .iter()
            .map(describe)
            .collect()
    }
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        Self {
            command: String::new(),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, code, stdout, stderr } = self;
        write!(f, "$ {command}\nexit code: {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
