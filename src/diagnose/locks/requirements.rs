use super::LockFile;

pub fn read(file: &LockFile<'_>) -> crate::diagnostic::Result<Vec<crate::diagnose::Stack>> {
    Err(file.invalid("it is not a lock that doctor reads"))
}
