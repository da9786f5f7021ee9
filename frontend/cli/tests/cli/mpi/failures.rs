//! Whatever goes wrong, the job ends, says why, and changes no file.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::{FUSEWIRE, noise};
use crate::Folder;

impl Folder {
    #[track_caller]
    fn refuse_job(&self, line: &str, cause: &str) {
        let before = self.contents();
        let output = self.mpirun(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(cause), "{line}: {message}");
        assert_eq!(message.matches("error: ").count(), 1, "{message}");
        assert!(self.contents() == before, "{line} changed the folder");
    }
}

#[test]
fn an_error_on_one_rank_ends_all_with_its_message() {
    let folder = Folder::with_grid([20, 10]);
    let run =
        |grid: &str, target: &str| format!("fusewire run steps.fwm {grid} 3 -o out.npy --target {target}");
    let with = |odd_one: String| format!("-n 2 {} : -n 1 {odd_one}", run("grid.npy", "mpi"));
    folder.refuse_job(
        &with(run("absent.npy", "mpi")),
        "rank 2: argument 1 of fn(f32[_, _], i32): cannot read absent.npy",
    );
    folder.refuse_job(
        &with(run("grid.npy", "mpi:abacus")),
        "rank 2: the target `mpi:abacus` is not available: there is no target named `abacus`",
    );
    folder
        .refuse_job("-n 2 fusewire run steps.fwm grid.npy 3 -o absent/out.npy", "its folder does not exist");
    folder.refuse_job("-n 2 fusewire run heat.fwm grid.npy -o out.npy -o ./out.npy", "cannot go to one file");
}

#[test]
fn a_cut_file_is_refused_and_any_byte_but_0_is_true() {
    let folder = Folder::new();
    let flags = noise([20, 10]).lt(0.5);
    folder.save_module("not.fwm", &flags, |flags| !flags);
    let mut bytes = Vec::new();
    flags.write_npy(&mut bytes).unwrap();
    bytes.pop();
    folder.write("short.npy", &bytes);
    folder.refuse_job("-n 3 fusewire run not.fwm short.npy -o out.npy", "it is cut off");
    folder.write("seven.npy", [bytes, vec![7]].concat());
    folder.run_on(3, "run not.fwm seven.npy -o out.npy");
    assert_eq!(folder.read("out.npy").last(), Some(&0));
}

#[test]
fn ranks_with_different_programs_are_told_so() {
    let folder = Folder::with_grid([20, 10]);
    (super::noise([20, 10]) + 1.0).save_npy(folder.path("other.npy")).unwrap();
    for other in ["steps.fwm grid.npy 4", "heat.fwm grid.npy", "steps.fwm other.npy 3"] {
        let line = format!("-n 1 fusewire run steps.fwm grid.npy 3 : -n 2 fusewire run {other}");
        folder.refuse_job(&line, "the ranks are running different programs");
    }
}

#[test]
fn a_killed_rank_fails_the_job_and_leaves_no_output() {
    for victim in [0, 2] {
        let (folder, notes) = (Folder::with_grid([200, 100]), Folder::new());
        folder.write("out.npy", "an older result");
        let before = folder.contents();
        let script =
            r#"echo $$ > "$0$OMPI_COMM_WORLD_RANK"; exec "$1" run steps.fwm grid.npy 2000000000 -o out.npy"#;
        let mut job = folder.mpirun("-n 3 sh -c");
        let mut job =
            job.arg(script).arg(notes.path("")).arg(FUSEWIRE).stderr(Stdio::null()).spawn().unwrap();
        // A rank opens the grid only once all have joined.
        let at_work = || {
            let pid = fs::read_to_string(notes.path(&victim.to_string())).ok()?.trim().to_owned();
            let files = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
            files
                .flat_map(|file| file.path().read_link())
                .any(|file| file.ends_with("grid.npy"))
                .then_some(pid)
        };
        let pid = loop {
            assert!(job.try_wait().unwrap().is_none(), "the job ended by itself");
            std::thread::sleep(Duration::from_millis(300));
            if let Some(pid) = at_work() {
                break pid;
            }
        };
        assert!(Command::new("sh").args(["-c", "kill -KILL $0", &pid]).status().unwrap().success());
        assert_eq!(job.wait().unwrap().code(), Some(128 + 9));
        assert!(folder.contents() == before);
    }
}
