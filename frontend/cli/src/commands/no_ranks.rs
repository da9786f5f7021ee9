//! What stands for `ranks` without the feature `mpi`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fusewire::DynArray;

pub fn together(_: Option<String>, work: impl FnOnce() -> Result<()>) -> Result<()> {
    work()
}

pub fn is_first() -> bool {
    true
}

pub fn load_npy(path: &Path) -> Result<DynArray> {
    Ok(DynArray::load_npy(path)?)
}

pub fn save_npy(_: &[PathBuf], _: &[DynArray]) -> Option<Result<()>> {
    None
}

pub fn gather(array: DynArray) -> Result<DynArray> {
    Ok(array)
}
