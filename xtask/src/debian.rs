//! Debian's packages: unpacked apart where they would change the system's drivers, and otherwise installed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::{Result, once, run};

const ARCHIVE: &str =
    "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian";

/// Unpacks the packages, and those that they need and the system lacks, in `target/NAME`. It needs no root.
pub fn unpacked(name: &str, packages: &[&str]) -> Result<PathBuf> {
    once(name, &packages.join(" "), |root| unpack(root, packages, &[]))
}

/// The same from another release, with all that they need, down to its C library. See [`under_loader`].
pub fn unpacked_from(release: &str, name: &str, packages: &[&str]) -> Result<PathBuf> {
    once(name, &format!("{release}: {}", packages.join(" ")), |root| {
        let [sources, parts, status] =
            ["sources.list", "parts", "status"].map(|it| root.join("apt").join(it));
        fs::create_dir_all(&parts)?;
        fs::write(&sources, format!("deb {ARCHIVE} {release} main\n"))?;
        fs::write(&status, "")?;
        let settings = [("Etc::SourceList", sources), ("Etc::SourceParts", parts), ("State::status", status)];
        unpack(root, packages, &settings.map(|(key, path)| format!("-oDir::{key}={}", path.display())))
    })
}

/// Starts a program with the libraries of another release. A C library works only with its own loader, so the programs
/// that this one starts have the system's.
pub fn under_loader(root: &Path, program: &Path) -> Command {
    let loader = if cfg!(target_arch = "aarch64") { "ld-linux-aarch64.so.1" } else { "ld-linux-x86-64.so.2" };
    let mut command = Command::new(libraries(root).join(loader));
    command.arg("--library-path").arg(libraries(root)).arg(program);
    command
}

fn unpack(root: &Path, packages: &[&str], options: &[String]) -> Result {
    let apt = root.join("apt");
    fs::create_dir_all(apt.join("lists/partial"))?;
    fs::create_dir_all(apt.join("archives/partial"))?;
    run(apt_apart(&apt).args(options).arg("update"))?;
    let download = ["install", "--download-only", "--reinstall", "--no-install-recommends"];
    run(apt_apart(&apt).args(options).args(download).args(packages))?;
    for entry in fs::read_dir(apt.join("archives"))? {
        let archive = entry?.path();
        if archive.extension().is_some_and(|extension| extension == "deb") {
            run(Command::new("dpkg-deb").arg("--extract").arg(archive).arg(root))?;
        }
    }
    Ok(fs::remove_dir_all(apt)?)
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
