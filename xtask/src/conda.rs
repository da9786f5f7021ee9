//! conda-forge's packages, for what Debian lacks.

use std::path::PathBuf;
use std::process::Command;

use crate::{Result, once, run, target_folder};

/// Unpacks the packages, without those that they need, and gives their prefix under `target/NAME`.
pub fn unpacked(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let folder = once(name, &packages.join(" "), |folder| {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--quiet", "--no-deps", "--channel=conda-forge"]).args(packages);
        create.arg("--root-prefix").arg(target_folder()?.join("mamba"));
        run(create.arg("--prefix").arg(folder.join("prefix")))
    })?;
    Ok(folder.join("prefix"))
}
