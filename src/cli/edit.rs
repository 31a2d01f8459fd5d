use super::{Context, Status};
use crate::diagnostic::Result;

#[derive(clap::Args)]
pub struct AddArgs {}

pub fn add(_args: AddArgs, _context: &Context) -> Result<Status> {
    todo!()
}

#[derive(clap::Args)]
pub struct RemoveArgs {}

pub fn remove(_args: RemoveArgs, _context: &Context) -> Result<Status> {
    todo!()
}
