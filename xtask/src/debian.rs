//! Debian's packages: unpacked apart where they would change the system's drivers, and otherwise installed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::{Result, once, run};

/// Unpacks the packages, and those that they need and the system lacks, in `target/NAME`. It needs no root.
pub fn unpacked(name: &str, packages: &[&str]) -> Result<PathBuf> {
    once(name, &packages.join(" "), |root| {
        let apt = root.join("apt");
        fs::create_dir_all(apt.join("lists/partial"))?;
        fs::create_dir_all(apt.join("archives/partial"))?;
        run(apt_apart(&apt).arg("update"))?;
        let download = ["install", "--download-only", "--reinstall", "--no-install-recommends"];
        run(apt_apart(&apt).args(download).args(packages))?;
        for entry in fs::read_dir(apt.join("archives"))? {
            let archive = entry?.path();
            if archive.extension().is_some_and(|extension| extension == "deb") {
                run(Command::new("dpkg-deb").arg("--extract").arg(archive).arg(root))?;
            }
        }
        Ok(fs::remove_dir_all(apt)?)
    })
}

fn apt_apart(folder: &Path) -> Command {
    let mut apt = Command::new("apt-get");
    apt.args(["-qq", "-oDebug::NoLocking=1", "-oAPT::Sandbox::User=root"]);
    apt.arg(format!("-oDir::Cache={}", folder.display()));
    apt.arg(format!("-oDir::State::Lists={}", folder.join("lists").display()));
    apt
}

pub fn libraries(root: &Path) -> PathBuf {
    root.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH))
}

/// The loader's search path, with the libraries that were unpacked in `root` first.
pub fn library_path(root: &Path) -> Result<OsString> {
    let inherited = env::var_os("LD_LIBRARY_PATH");
    Ok(env::join_paths([libraries(root)].into_iter().chain(inherited.iter().flat_map(env::split_paths)))?)
}

/// Needs root, unless the packages are there already.
pub fn install(packages: &[&str]) -> Result {
    let mut status = Command::new("dpkg");
    if run(status.arg("--status").args(packages).stdout(Stdio::null()).stderr(Stdio::null())).is_ok() {
        return Ok(());
    }
    run(Command::new("apt-get").args(["update", "-qq"]))?;
    let mut apt = Command::new("apt-get");
    apt.args(["install", "-qq", "-oDPkg::Lock::Timeout=600", "--no-install-recommends"]).args(packages);
    run(apt.env("DEBIAN_FRONTEND", "noninteractive"))
}
