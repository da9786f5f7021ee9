//! Output files that appear together or not at all.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// Files that are written out of sight, and then renamed. Dropping it removes them.
pub struct Staging {
    /// A folder to make before the files move into it.
    folder: Option<PathBuf>,
    /// A hidden folder in each one that gets files, since a rename cannot leave its file system.
    hidden: HashMap<PathBuf, TempDir>,
    /// For each output as it was named: where it is written, and where it then goes.
    files: HashMap<PathBuf, (PathBuf, PathBuf)>,
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl Staging {
    /// Checks that each output can be written. `folder`, which holds them all, need not exist yet.
    pub fn new<'a>(folder: Option<&PathBuf>, outputs: impl Iterator<Item = &'a Path>) -> Result<Staging> {
        let mut staging = Staging { folder: folder.cloned(), hidden: HashMap::new(), files: HashMap::new() };
        for output in outputs {
            staging.reserve(output).with_context(|| cannot_write(output))?;
        }
        Ok(staging)
    }

    fn reserve(&mut self, output: &Path) -> Result<()> {
        // A link is written through, and a rename would replace even a file that is protected.
        let destination = match output.canonicalize() {
            Ok(existing) => {
                ensure!(existing.is_file(), "it is not a plain file");
                File::options().write(true).open(&existing)?;
                existing
            }
            Err(error) if error.kind() == ErrorKind::NotFound => path::absolute(output)?,
            Err(error) => return Err(error.into()),
        };
        let mut folders = destination.ancestors().skip(1);
        let nearest =
            if self.folder.is_some() { folders.find(|folder| folder.exists()) } else { folders.next() };
        let nearest = nearest.filter(|folder| folder.is_dir()).context("its folder does not exist")?;
        if !self.hidden.contains_key(nearest) {
            let hidden = TempDir::with_prefix_in(".fusewire-", nearest);
            self.hidden.insert(nearest.into(), hidden.context("nothing can be created in its folder")?);
        }
        let temporary = self.hidden[nearest].path().join(self.files.len().to_string());
        self.files.insert(output.into(), (temporary, destination));
        Ok(())
    }

    /// Writes what is to become one of the outputs.
    pub fn write(
        &mut self,
        output: &Path,
        fill: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
    ) -> Result<()> {
        let (temporary, destination) = &self.files[output];
        let write = || -> Result<()> {
            let mut file = BufWriter::new(File::create(temporary)?);
            fill(&mut file)?;
            file.flush()?;
            if let Ok(replaced) = destination.metadata() {
                file.get_ref().set_permissions(replaced.permissions())?;
            }
            Ok(())
        };
        write().with_context(|| cannot_write(output))
    }

    /// Moves every file into place.
    pub fn commit(self) -> Result<()> {
        if let Some(folder) = &self.folder {
            fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
        }
        self.files.iter().try_for_each(|(output, (temporary, destination))| {
            fs::rename(temporary, destination).with_context(|| cannot_write(output))
        })
    }
}
