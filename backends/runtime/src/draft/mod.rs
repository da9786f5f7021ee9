//! Files that are written out of sight, and leave nothing behind if the process ends before they are whole.
//!
//! Where the system allows it, as Linux does on local disks, a draft has no name, so not even a crash can leave it.
//! Otherwise it has a hidden name, which is removed if the draft is dropped or a signal ends the process.

mod signals;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub use signals::{HiddenName, uninterrupted, watch_signals};

/// A file that is not yet in its place. Dropping it removes it.
pub struct Draft {
    /// It is open unless it has been set aside, which gives it a name.
    file: Option<File>,
    name: Option<HiddenName>,
    folder: PathBuf,
    suffix: String,
}

impl Draft {
    /// An empty draft of a file in `folder`. If it needs a name, that ends in `suffix`.
    pub fn new(folder: &Path, suffix: &str) -> io::Result<Draft> {
        let mut draft =
            Draft { file: unnamed::create(folder), name: None, folder: folder.into(), suffix: suffix.into() };
        if draft.file.is_none() {
            let (file, name) = draft.with_new_name(|path| File::create_new(path))?;
            (draft.file, draft.name) = (Some(file), Some(name));
        }
        Ok(draft)
    }

    /// The file to write, until [`Draft::set_aside`].
    pub fn file(&self) -> &File {
        self.file.as_ref().expect("a draft is not written once it is set aside")
    }

    /// A path by which other processes can open it.
    pub fn name(&mut self) -> io::Result<&Path> {
        let name = match self.name.take() {
            Some(name) => name,
            None => self.with_new_name(|path| unnamed::link(self.file(), path))?.1,
        };
        Ok(self.name.insert(name).path())
    }

    /// Ends the writing, so that any number of drafts can wait. Only an open file can do without a name.
    pub fn set_aside(&mut self) -> io::Result<()> {
        if self.name.is_some() || !unnamed::may_stay_open(self.file()) {
            self.name()?;
            self.file = None;
        }
        Ok(())
    }

    /// Puts it in the place of whatever is at `path`, which must be on the same file system.
    pub fn persist(mut self, path: &Path) -> io::Result<()> {
        fs::rename(self.name()?, path)
    }

    fn with_new_name<T>(&self, create: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, HiddenName)> {
        uninterrupted(|| {
            let mut names = tempfile::Builder::new();
            names.prefix(".fusewire-").suffix(&self.suffix).rand_bytes(12).disable_cleanup(true);
            let (created, path) = names.make_in(&self.folder, create)?.into_parts();
            Ok((created, HiddenName::new(&path)))
        })
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::OpenOptionsExt;

    use super::{File, Path, io};

    /// Without privileges, this path is the only way to give the file a name.
    fn path_of(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn create(folder: &Path) -> Option<File> {
        let file = File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder).ok()?;
        Path::new(&path_of(&file)).exists().then_some(file)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        let (from, to) = (CString::new(path_of(file))?, CString::new(path.as_os_str().as_bytes())?);
        // SAFETY: both pointers are to strings that end in a zero.
        let status = unsafe {
            libc::linkat(libc::AT_FDCWD, from.as_ptr(), libc::AT_FDCWD, to.as_ptr(), libc::AT_SYMLINK_FOLLOW)
        };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Descriptors are given out lowest first, so this leaves half of them for other work.
    pub fn may_stay_open(file: &File) -> bool {
        // SAFETY: it only reads a limit.
        libc::c_long::from(file.as_raw_fd()) < unsafe { libc::sysconf(libc::_SC_OPEN_MAX) } / 2
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub fn create(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn may_stay_open(_: &File) -> bool {
        false
    }
}
