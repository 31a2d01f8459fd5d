use super::{Context, Status};
use crate::diagnostic::Result;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _context: &Context) -> Result<Status> {
    todo!()
}
