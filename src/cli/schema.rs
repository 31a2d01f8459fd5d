use super::{Context, Status, output};
use crate::diagnostic::Result;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _context: &Context) -> Result<Status> {
    output::json(&crate::manifest::schema())?;
    Ok(Status::Fine)
}
