use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Context, Format, Status, output};
use crate::diagnostic::Result;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(Args { shell }: Args, context: &Context) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "gpuenv", &mut script);
    let script = String::from_utf8_lossy(&script);
    match context.format {
        Format::Json => {
            output::json(&serde_json::json!({ "shell": shell.to_string(), "text": script }))?
        }
        _ => output::text(script)?,
    }
    Ok(Status::Fine)
}
