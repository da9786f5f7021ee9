//! A process that a signal ends leaves no draft behind.

use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use fusewire::prelude::*;

use crate::{Folder, modules};

/// More than can stay open under the limit below, so some of their drafts have names.
const IMAGES: usize = 20;
const FEW_FILES: &str = "-n 24";

/// A signal ends the process at its first write to a file.
const NO_BYTES: &str = "-f 0";

fn with_images() -> (Folder, String) {
    let (folder, names) =
        (Folder::new(), (0..IMAGES).map(|number| format!("{number}.png")).collect::<Vec<_>>());
    names.iter().for_each(|name| folder.write(name, folder.read("in.png")));
    (folder, names.join(" "))
}

#[test]
fn a_batch_that_is_stopped_leaves_nothing() {
    let (folder, images) = with_images();
    let pipes = Folder::new();
    let pipe = pipes.path("pipe.png");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut cases = vec![(1, FEW_FILES), (2, FEW_FILES), (15, FEW_FILES)];
    if cfg!(target_os = "linux") {
        cases.push((9, "-n 256"));
    }
    for (signal, limit) in cases {
        let before = folder.contents();
        let mut command =
            folder.limited(limit, folder.command(&format!("filter -e 1 -o out {images}")).arg(&pipe));
        // A test that runs in the background inherits an order to ignore some signals.
        let heed = move || {
            // SAFETY: it installs no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: `signal` may be called between `fork` and `exec`.
        unsafe { command.pre_exec(heed) };
        let mut child = command.spawn().unwrap();
        // This waits until the command, having written every other result, opens its last input.
        let _writer = File::options().write(true).open(&pipe).unwrap();
        // SAFETY: the child has not been waited for, so the number is still its own.
        unsafe { libc::kill(child.id() as i32, signal) };
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert!(folder.contents() == before, "signal {signal} left something");
    }
}

#[test]
fn a_batch_may_have_more_results_than_open_files() {
    let (folder, images) = with_images();
    let mut command = folder.limited(FEW_FILES, &folder.command(&format!("filter -e 1 -o out {images}")));
    assert!(command.status().unwrap().success());
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), IMAGES);
    assert_eq!(folder.contents().len(), 2 * IMAGES + 4);
}

#[test]
fn a_run_that_is_stopped_as_it_writes_leaves_nothing() {
    let folder = modules::folder();
    let before = folder.contents();
    let mut command = folder.limited(NO_BYTES, &folder.command("run one.fwm row.npy 2 -o ints.npy"));
    assert_eq!(command.output().unwrap().status.signal(), Some(libc::SIGXFSZ));
    assert!(folder.contents() == before);
}

#[test]
fn a_program_that_is_stopped_as_it_saves_leaves_nothing() {
    const KIND: &str = "FUSEWIRE_TEST_SAVES";
    match std::env::var(KIND).as_deref() {
        Ok("module") => return Module::new().save("out").unwrap(),
        Ok("array") => return Array::from(vec![1, 2]).save_npy("out").unwrap(),
        Ok(_) => {
            let mut named = fusewire::file::Replacement::new("out".as_ref()).unwrap();
            assert!(named.draft_name().unwrap().exists());
            return std::io::Write::write_all(&mut named.file(), b"text").unwrap();
        }
        Err(_) => {}
    }
    let folder = Folder::new();
    let before = folder.contents();
    for kind in ["module", "array", "draft with a name"] {
        let mut this_test = Command::new(std::env::current_exe().unwrap());
        this_test.args(["--exact", std::thread::current().name().unwrap()]);
        let output = folder.limited(NO_BYTES, &this_test).env(KIND, kind).output().unwrap();
        assert_eq!(output.status.signal(), Some(libc::SIGXFSZ), "{output:?}");
        assert!(folder.contents() == before, "{kind}");
    }
}
