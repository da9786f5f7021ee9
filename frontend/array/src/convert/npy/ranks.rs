//! .npy files of which each MPI rank reads and writes only its own rows.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use fusewire_mpi::{Unread, sample_ranges};
use fusewire_runtime::draft::HiddenName;
use fusewire_runtime::{HostData, Result};
use itertools::Itertools;
use parking_lot::Mutex;

use super::{Description, cannot_read, cut_off, file_error, header_of};
use crate::file::{Replacement, cannot_write, ensure_distinct};
use crate::{Array, DynArray, Kind, MpiJob, Target};

impl MpiJob {
    /// As [`DynArray::load_npy`], but it reads only the header and a sample now. An `mpi` target reads each rank's rows
    /// when it first needs them, which is an error if the file has been changed in place since.
    pub fn load_npy(&self, path: impl AsRef<Path>) -> Result<DynArray> {
        let path = path.as_ref().to_owned();
        let file = Rows::open(&path).map_err(|error| cannot_read(&path, error))?;
        let description = file.description.clone();
        let sample = file.sample().map_err(|error| cannot_read(&path, file_error(error)))?;
        let read = move |rows| file.read(rows).map_err(|error| cannot_read(&path, error));
        Ok(description.array_of(Arc::new(Unread::new(description.bytes() as usize, &sample, read))))
    }

    /// Writes each array to its .npy file, each rank its own rows. No file appears until all are written.
    ///
    /// The first rank's paths count, and must lead to the same folders on every host. Arrays that are still lazy are
    /// evaluated together, on the device that the first one's inputs live on, or else on `mpi`.
    pub fn save_npy<T: Kind>(&self, files: &[(impl AsRef<Path>, &Array<T>)]) -> Result<()> {
        let paths = files.iter().map(|(path, _)| path.as_ref());
        self.0.agree("paths", if self.rank() == 0 { ensure_distinct(paths) } else { Ok(()) })?;
        let is_lazy = |array: &&Array<T>| array.node().map_or(true, |node| node.source().is_none());
        let lazy = files.iter().map(|(_, array)| *array).filter(is_lazy).collect_vec();
        let computed = match lazy.first() {
            Some(first) => {
                Target::home_of(first.node()?)?.map_or_else(|| Target::named("mpi"), Ok)?.eval(&lazy)?
            }
            None => Vec::new(),
        };
        let (mut computed, mut replacements, mut shared_names) = (computed.iter(), Vec::new(), Vec::new());
        for (path, array) in files {
            let (path, array) =
                (path.as_ref(), is_lazy(array).then(|| computed.next()).flatten().unwrap_or(array));
            let (header, data) =
                (header_of(array.dtype()?, array.shape()?)?, array.evaluated()?.data.clone());
            let failed = |error| cannot_write(path, error);
            let start = || -> Result<_> {
                let mut replacement = Replacement::new(path)?;
                replacement.file().write_all_at(&header, 0).map_err(failed)?;
                let name = replacement.draft_name()?.as_os_str().as_bytes().to_vec();
                Ok((replacement, name))
            };
            let started = self.0.agree(("save", &header), (self.rank() == 0).then(start).transpose())?;
            let (replacement, name) = started.unzip();
            let shared = self.broadcast(name.as_deref().unwrap_or_default())?;
            // If the first rank is killed outright, the others remove its draft as the launcher ends them.
            shared_names
                .extend((self.rank() != 0).then(|| HiddenName::new(OsStr::from_bytes(&shared).as_ref())));

            let write = || {
                let file = File::options().write(true).open(OsStr::from_bytes(&shared)).map_err(|error| {
                    cannot_write(path, format!("{error}; every rank must see the first rank's folder"))
                })?;
                self.0.write_own(&data, |at, bytes| {
                    file.write_all_at(bytes, (header.len() + at) as u64).map_err(failed)
                })?;
                file.sync_all().map_err(failed)
            };
            self.0.agree("write", write())?;
            replacements.extend(replacement);
        }
        self.0.agree("rename", Replacement::commit_all(replacements))
    }
}

impl Description {
    fn bytes(&self) -> u64 {
        (self.header.shape.iter().product::<usize>() * self.dtype.bytes()) as u64
    }
}

/// A file that is known to hold all that its header declares.
struct Rows {
    file: Mutex<File>,
    description: Description,
    first_byte: u64,
    modified: Option<SystemTime>,
}

impl Rows {
    fn open(path: &Path) -> Result<Rows> {
        // Opening a pipe would wait for its writer.
        if !path.metadata().map_err(file_error)?.is_file() {
            return Err(file_error("it is not a plain file, which each rank needs to find its rows in"));
        }
        let mut file = File::open(path).map_err(file_error)?;
        let metadata = file.metadata().map_err(file_error)?;
        let (description, first_byte) =
            (Description::read(&mut file)?, file.stream_position().map_err(file_error)?);
        if metadata.len() < first_byte + description.bytes() {
            return Err(cut_off(&description.header));
        }
        Ok(Rows { file: Mutex::new(file), description, first_byte, modified: metadata.modified().ok() })
    }

    fn sample(&self) -> io::Result<Vec<u8>> {
        let read = |range: Range<usize>| {
            let mut bytes = vec![0; range.len()];
            self.file.lock().read_exact_at(&mut bytes, self.first_byte + range.start as u64).map(|()| bytes)
        };
        sample_ranges(self.description.bytes() as usize).map(read).flatten_ok().collect()
    }

    /// Some indices of the first axis that is longer than 1, or else all.
    fn read(&self, rows: Option<Range<usize>>) -> Result<HostData> {
        let (mut part, mut file) = (self.description.clone(), self.file.lock());
        // A target takes the parts of complex numbers for a last axis, which is the first long one if there is one number.
        if part.dtype.is_complex() && part.header.shape.iter().all(|&extent| extent == 1) {
            (part.dtype, part.header.shape) = (part.dtype.real(), vec![2]);
        }
        let (start, run, gap) =
            match rows.zip(part.header.shape.iter_mut().find_position(|extent| **extent > 1)) {
                Some((rows, (_, extent))) => {
                    let all = std::mem::replace(extent, rows.len()) as u64;
                    // In Fortran's order, the rows have a run of elements in each column.
                    let step = match part.header.layout.is_fortran() {
                        true => part.dtype.bytes() as u64,
                        false => self.description.bytes() / all,
                    };
                    (rows.start as u64 * step, rows.len() as u64 * step, (all - rows.len() as u64) * step)
                }
                None => (0, part.bytes(), 0),
            };
        file.seek(SeekFrom::Start(self.first_byte + start)).map_err(file_error)?;
        let elements = part.read_elements(&mut Runs { file: BufReader::new(&*file), run, gap, left: run });
        if file.metadata().map_err(file_error)?.modified().ok() != self.modified {
            return Err(file_error("it has been changed since it was loaded"));
        }
        elements
    }
}

/// Reads runs of bytes, and skips the gaps between them.
struct Runs<'a> {
    file: BufReader<&'a File>,
    run: u64,
    gap: u64,
    left: u64,
}

impl Read for Runs<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 {
            self.file.seek_relative(self.gap as i64)?;
            self.left = self.run;
        }
        let read = self.file.by_ref().take(self.left).read(bytes)?;
        self.left -= read as u64;
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_read_from_a_replaced_file_but_not_from_a_changed_one() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rows.npy");
        Array::from(vec![1u8, 2]).save_npy(&path)?;
        let replaced = Rows::open(&path)?;
        Array::from(vec![3u8, 4]).save_npy(&path)?;
        assert_eq!(replaced.read(Some(1..2))?.bytes(), [2]);

        // Some file systems' clocks are too coarse to tell two writes apart.
        let file = File::options().write(true).open(&path).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let changed = Rows::open(&path)?;
        file.write_all_at(&[9], changed.first_byte).unwrap();
        assert!(changed.read(None).is_err_and(|error| error.to_string().contains("changed since")));
        Ok(())
    }
}
