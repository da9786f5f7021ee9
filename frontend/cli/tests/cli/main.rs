//! The `fusewire` command, end to end.

#[cfg(target_os = "linux")]
mod claims;
mod commands;
mod failures;
mod files;
#[cfg(unix)]
mod links;
mod mandelbrot;
mod modules;
#[cfg(feature = "mpi")]
mod mpi;
mod pictures;
#[cfg(unix)]
mod signals;
mod tiff_files;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use image::{DynamicImage, ImageFormat, RgbImage};
use tempfile::TempDir;

const PHOTO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sample/rocket.jpg");
const COPY: &str = "pixel(row,col)";

/// A folder to run the command in. It starts with `photo.jpg` and a small `in.png`.
struct Folder(TempDir);

fn pattern(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| [x * 13 + y, y * 29 + 7, x * y].map(|level| level as u8).into())
}

fn encoded(image: &DynamicImage, format: ImageFormat) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn png_chunk(name: &[u8], data: &[u8]) -> Vec<u8> {
    let named = [name, data].concat();
    [&(data.len() as u32).to_be_bytes()[..], &named, &crc32fast::hash(&named).to_be_bytes()].concat()
}

impl Folder {
    fn new() -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        fs::copy(PHOTO, folder.path("photo.jpg")).unwrap();
        pattern(12, 7).save(folder.path("in.png")).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn image(&self, name: &str) -> DynamicImage {
        image::open(self.path(name)).unwrap()
    }

    /// `line` is split at its spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fusewire"));
        command.args(line.split(' ')).current_dir(&self.0).env_remove("FUSEWIRE_TARGET");
        command
    }

    /// The same program and arguments, under one of `ulimit`'s limits.
    #[cfg(unix)]
    fn limited(&self, limit: &str, command: &Command) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"ulimit -c 0; ulimit {limit}; exec "$0" "$@""#)]);
        shell.arg(command.get_program()).args(command.get_args());
        shell.current_dir(&self.0).env_remove("FUSEWIRE_TARGET");
        shell
    }

    /// Runs a command that must succeed, and gives what it printed.
    fn run(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command that must fail for this cause, and change no file.
    fn refuse(&self, line: &str, cause: &str) {
        let before = self.contents();
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(1 | 2)) && message.contains(cause), "{line}: {message}");
        assert!(self.contents() == before, "{line} changed the folder");
    }

    /// Every path under the folder, with its bytes if it is a file.
    fn contents(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let (mut found, mut pending) = (Vec::new(), vec![self.0.path().to_owned()]);
        while let Some(path) = pending.pop() {
            pending.extend(fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
            found.push((path.clone(), fs::read(path).ok()));
        }
        found.sort();
        found
    }
}
