//! What the commands do differently under an `mpi` target, where every rank runs them.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use fusewire::{DynArray, Error, ErrorKind, MpiJob, Target};

use super::{names_ranks, target_name};

static JOB: OnceLock<MpiJob> = OnceLock::new();

/// Does a command's work. If the target is the ranks', an error on one is the error of all, and is printed once.
pub fn together(target: Option<String>, work: impl FnOnce() -> Result<()>) -> Result<()> {
    if !target_name(target).is_some_and(|name| names_ranks(&name)) {
        return work();
    }
    let job = MpiJob::join()?;
    _ = JOB.set(job);
    let outcome = job.end(work().map_err(|error| Error::new(ErrorKind::Invalid, format!("{error:#}"))));
    if outcome.is_err() && !is_first() {
        std::process::exit(1);
    }
    Ok(outcome?)
}

/// Whether this process prints, and writes pictures.
pub fn is_first() -> bool {
    JOB.get().is_none_or(|job| job.rank() == 0)
}

pub fn load_npy(path: &Path) -> Result<DynArray> {
    Ok(JOB.get().map_or_else(|| DynArray::load_npy(path), |job| job.load_npy(path))?)
}

/// `None` if there are no ranks to write the files.
pub fn save_npy(paths: &[PathBuf], arrays: &[DynArray]) -> Option<Result<()>> {
    Some(JOB.get()?.save_npy(&paths.iter().zip(arrays).collect::<Vec<_>>()).map_err(Into::into))
}

/// An array that the first rank can read by itself.
pub fn gather(array: DynArray) -> Result<DynArray> {
    Ok(if JOB.get().is_some() { array.to(&Target::named("reference")?)? } else { array })
}
