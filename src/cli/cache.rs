use indicatif::BinaryBytes;

use super::output::{self, count};
use super::{Context, Format, Status};
use crate::cache::Cache;
use crate::diagnostic::Result;
use crate::ops::cache::{self, Info, Removed};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the cache's folder
    Dir,
    /// Show the cache's size (the default)
    Info,
    /// Delete the packages that no environment uses
    Prune,
    /// Delete everything that gpuenv has cached
    Clean,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let cache = Cache::from_env()?;
    let progress = &context.options.progress;
    let is_json = context.format == Format::Json;
    let show_removed = |removed: Removed| {
        let (packages, size) = (count(removed.packages, "package"), BinaryBytes(removed.bytes));
        if is_json {
            output::json(&removed)
        } else {
            output::line(format_args!("Removed {packages}; the cache is {size} smaller"))
        }
    };
    match args.command.unwrap_or(Command::Info) {
        Command::Dir if is_json => {
            output::json(&serde_json::json!({ "dir": cache.root().to_string_lossy() }))
        }
        Command::Dir => output::line(cache.root().display()),
        Command::Info if is_json => output::json(&cache::info(&cache)),
        Command::Info => show_info(&cache::info(&cache)),
        Command::Prune => show_removed(cache::prune(&cache, progress)?),
        Command::Clean => show_removed(cache::clean(&cache, progress)?),
    }?;
    Ok(Status::Fine)
}

fn show_info(info: &Info) -> Result<()> {
    let (size, packages) = (BinaryBytes(info.bytes), count(info.packages, "package"));
    output::line(format_args!("{}: {size}, {packages}", info.dir.display()))?;
    let rows = info
        .buckets
        .iter()
        .map(|bucket| [format!("  {}", bucket.name), BinaryBytes(bucket.bytes).to_string()]);
    output::table(&rows.collect::<Vec<_>>())
}
