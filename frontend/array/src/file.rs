//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Path};

use fusewire_runtime::{Error, ErrorKind, Result};

/// Writes `parts` in turn beside the file, or beside what it links to, and then renames.
pub(crate) fn replace(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = path.canonicalize().or_else(|_| path::absolute(path))?;
        let replaced = path.metadata().ok();
        if let Some(replaced) = &replaced {
            if !replaced.is_file() {
                return Err(io::Error::other("it is not a plain file"));
            }
            // A rename would replace even a file that is protected.
            File::options().write(true).open(&path)?;
        }
        let folder = path.parent().unwrap_or(&path);
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        parts.iter().try_for_each(|part| file.as_file_mut().write_all(part))?;
        file.as_file().sync_all()?;
        replaced.map_or(Ok(()), |replaced| fs::set_permissions(file.path(), replaced.permissions()))?;
        Ok(file.persist(path).map(drop)?)
    };
    write().map_err(|error| Error::new(ErrorKind::File, format!("cannot write {}: {error}", path.display())))
}
