//! Files that appear whole or not at all, and which paths lead to one file.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind::NotFound, Write};
use std::path::{self, Component, Path, PathBuf};

use fusewire_runtime::draft::{Draft, uninterrupted};
use fusewire_runtime::{Error, ErrorKind, Result};

/// Linux follows no more in one path.
const MAX_LINKS: usize = 40;

/// A draft of a file, or of what it links to, which takes its place at the end. Dropping it removes it.
pub struct Replacement {
    draft: Draft,
    /// As the user spelled it.
    path: PathBuf,
    destination: PathBuf,
}

impl Replacement {
    /// Starts a file in a folder that exists.
    pub fn new(path: &Path) -> Result<Replacement> {
        if path.parent().is_some_and(|folder| !Path::new(".").join(folder).is_dir()) {
            return Err(cannot_write(path, NO_FOLDER));
        }
        Replacement::making_folders(path)
    }

    /// Starts a file whose missing folders are made when it is committed.
    pub fn making_folders(path: &Path) -> Result<Replacement> {
        let start = || {
            let destination = resolve(path)?;
            // The system follows links that lead to no path, as to an unnamed pipe, so it is asked too.
            let replaced = path.metadata().or_else(|_| destination.metadata()).ok();
            let names_folder = path.to_string_lossy().ends_with(path::is_separator);
            if names_folder || replaced.as_ref().is_some_and(|replaced| !replaced.is_file()) {
                return Err(io::Error::other("it is not a plain file"));
            }
            if replaced.is_some() {
                // A rename would replace even a file that is protected.
                File::options().write(true).open(&destination)?;
            } else if path.is_symlink() && !destination.parent().is_some_and(Path::is_dir) {
                return Err(io::Error::other(format!(
                    "it links to {}, and {NO_FOLDER}",
                    destination.display()
                )));
            }
            let nearest = destination.ancestors().find(|folder| folder.is_dir()).ok_or(NotFound)?;
            let draft = Draft::new(nearest, "").map_err(|error| {
                io::Error::other(format!("nothing can be created in its folder: {error}"))
            })?;
            if let Some(replaced) = replaced {
                draft.file().set_permissions(replaced.permissions())?;
            }
            Ok(Replacement { draft, path: path.into(), destination })
        };
        start().map_err(|error| cannot_write(path, error))
    }

    /// The draft, until [`Replacement::finish`].
    pub fn file(&self) -> &File {
        self.draft.file()
    }

    /// A path by which other processes can write the draft.
    pub fn draft_name(&mut self) -> Result<&Path> {
        self.draft.name().map_err(|error| cannot_write(&self.path, error))
    }

    /// Ends the writing, and waits until the disk has it.
    pub fn finish(&mut self) -> Result<()> {
        let finished = self.file().sync_all().and_then(|()| self.draft.set_aside());
        finished.map_err(|error| cannot_write(&self.path, error))
    }

    /// Puts finished files in their places. A signal cannot end the process with only some of them there.
    pub fn commit_all(mut replacements: Vec<Replacement>) -> Result<()> {
        uninterrupted(|| {
            // These steps can run out of space, so they come before anything is replaced.
            for replacement in &mut replacements {
                replacement.draft_name()?;
                let made = replacement.destination.parent().map_or(Ok(()), fs::create_dir_all);
                made.map_err(|error| cannot_write(&replacement.path, error))?;
            }
            replacements.into_iter().try_for_each(|Replacement { draft, path, destination }| {
                draft.persist(&destination).map_err(|error| cannot_write(&path, error))
            })
        })
    }
}

const NO_FOLDER: &str = "its folder does not exist";

pub(crate) fn cannot_write(path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::File, format!("cannot write {}: {cause}", path.display()))
}

/// Replaces a file with `parts` in turn.
pub(crate) fn replace(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let mut replacement = Replacement::new(path)?;
    let written = parts.iter().try_for_each(|part| replacement.file().write_all(part));
    written.map_err(|error| cannot_write(path, error))?;
    replacement.finish()?;
    Replacement::commit_all(vec![replacement])
}

/// The absolute path, with no link and no `..`, that `path` would lead to if its missing folders were made.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    fn follow(path: &Path, links: &mut usize) -> io::Result<PathBuf> {
        let missing = match path.canonicalize() {
            Err(error) if error.kind() == NotFound => error,
            found => return found,
        };
        let (folder, last) = path.parent().zip(path.components().next_back()).ok_or(missing)?;
        let folder = follow(folder, links)?;
        if last == Component::ParentDir {
            return Ok(folder.parent().unwrap_or(&folder).into());
        }
        let Ok(target) = folder.join(last).read_link() else { return Ok(folder.join(last)) };
        *links += 1;
        if *links > MAX_LINKS {
            return Err(io::Error::other("its links go round in a circle"));
        }
        follow(&folder.join(target), links)
    }
    follow(&path::absolute(path)?, &mut 0)
}

/// Equal for all the paths that lead to one file, whether or not it exists yet.
#[derive(PartialEq, Eq, Hash)]
pub struct Identity {
    /// The device and the number of the file, or else of the nearest folder above it.
    existing: (u64, u64),
    /// The path from there.
    rest: PathBuf,
}

impl Identity {
    /// Follows every link in `path`.
    pub fn of(path: &Path) -> io::Result<Identity> {
        let path = resolve(path)?;
        #[cfg(unix)]
        let (existing, rest) = {
            use std::os::unix::fs::MetadataExt;
            let nearest = path.ancestors().find_map(|above| Some((above, above.metadata().ok()?)));
            let (above, found) = nearest.ok_or(NotFound)?;
            ((found.dev(), found.ino()), path.strip_prefix(above).unwrap_or(&path))
        };
        #[cfg(not(unix))]
        let (existing, rest) = ((0, 0), &path);
        let ignores_case = cfg!(any(windows, target_os = "macos"));
        let rest = if ignores_case { rest.to_string_lossy().to_lowercase().into() } else { rest.into() };
        Ok(Identity { existing, rest })
    }
}

/// Refuses outputs of which two are one file.
pub fn ensure_distinct<'a>(outputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let mut claimed = HashMap::new();
    for output in outputs {
        let identity = Identity::of(output).map_err(|error| cannot_write(output, error))?;
        if let Some(other) = claimed.insert(identity, output) {
            let cause = format!("it is also {}, and two results cannot go to one file", other.display());
            return Err(cannot_write(output, cause));
        }
    }
    Ok(())
}
