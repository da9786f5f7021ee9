//! Files that appear whole or not at all.

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};

use fusewire_runtime::{Error, ErrorKind, Result};
use tempfile::NamedTempFile;

/// A draft beside a file, or beside what it links to, which is renamed at the end. Dropping it removes it.
pub(crate) struct Replacement {
    draft: NamedTempFile,
    path: PathBuf,
    permissions: Option<Permissions>,
}

impl Replacement {
    pub fn new(path: &Path) -> io::Result<Replacement> {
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
        let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        Ok(Replacement { draft, path, permissions: replaced.map(|replaced| replaced.permissions()) })
    }

    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    pub fn draft(&self) -> &Path {
        self.draft.path()
    }

    pub fn commit(self) -> io::Result<()> {
        self.file().sync_all()?;
        self.permissions
            .clone()
            .map_or(Ok(()), |permissions| fs::set_permissions(self.draft(), permissions))?;
        Ok(self.draft.persist(self.path).map(drop)?)
    }
}

pub(crate) fn cannot_write(path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::File, format!("cannot write {}: {cause}", path.display()))
}

/// Replaces a file with `parts` in turn.
pub(crate) fn replace(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let write = || {
        let replacement = Replacement::new(path)?;
        parts.iter().try_for_each(|part| replacement.file().write_all(part))?;
        replacement.commit()
    };
    write().map_err(|error| cannot_write(path, error))
}
