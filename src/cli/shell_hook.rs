use std::collections::BTreeMap;
use std::path::Path;

use clap::ValueEnum;

use super::run::ActivationArgs;
use super::{Context, Format, Status, output};
use crate::diagnostic::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to write for [default: that of $SHELL, else sh]
    #[arg(long, short, value_enum)]
    shell: Option<Shell>,
    #[command(flatten)]
    activation: ActivationArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Sh,
    Fish,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let activation = args.activation.prepare(context)?;
    let changes = activation.changes();
    let changes: BTreeMap<_, _> =
        changes.map(|(name, value)| (name, value.map(|value| value.to_string_lossy()))).collect();
    if context.format == Format::Json {
        output::json(&serde_json::json!({ "variables": changes }))?;
        return Ok(Status::Fine);
    }
    let shell = args.shell.or_else(Shell::of_user).unwrap_or(Shell::Sh);
    let inherited_path = std::env::var("PATH").unwrap_or_default();
    for (name, value) in &changes {
        // Adding to PATH, rather than setting it, keeps a saved hook right on other machines.
        let in_front =
            value.as_deref().and_then(|path| path.strip_suffix(&inherited_path)?.strip_suffix(':'));
        output::line(match (value, in_front) {
            (None, _) => shell.unset(name),
            (_, Some(folders)) if *name == "PATH" => shell.prepend_to_path(folders),
            (Some(value), _) => shell.set(name, value),
        })?;
    }
    Ok(Status::Fine)
}

impl Shell {
    fn of_user() -> Option<Self> {
        let path = std::env::var_os("SHELL")?;
        Self::from_str(Path::new(&path).file_name()?.to_str()?, true).ok()
    }

    fn quote(self, text: &str) -> String {
        match self {
            Self::Fish => format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")),
            _ => format!("'{}'", text.replace('\'', r"'\''")),
        }
    }

    // Each line ends with a semicolon, so that an `eval` without quotes works too.
    fn set(self, name: &str, value: &str) -> String {
        match self {
            Self::Fish => format!("set -gx {name} {};", self.quote(value)),
            _ => format!("export {name}={};", self.quote(value)),
        }
    }

    fn unset(self, name: &str) -> String {
        match self {
            Self::Fish => format!("set -e {name};"),
            _ => format!("unset {name};"),
        }
    }

    fn prepend_to_path(self, folders: &str) -> String {
        match self {
            Self::Fish => format!("set -gx PATH {} $PATH;", self.quote(folders)),
            _ => format!("export PATH={}:\"$PATH\";", self.quote(folders)),
        }
    }
}
