//! Outputs are compared as files, not as spellings, and links are written through or refused.

use std::fs;
use std::os::unix::fs::symlink;

use fusewire::prelude::*;

use crate::{COPY, Folder, modules};

const COUNT: &str = "run two.fwm --entry count 2 5 1";

impl Folder {
    fn link(&self, name: &str, target: &str) {
        symlink(target, self.path(name)).unwrap();
    }

    fn hard_link(&self, name: &str, target: &str) {
        fs::hard_link(self.path(target), self.path(name)).unwrap();
    }
}

#[test]
fn a_folder_of_results_never_replaces_an_input() {
    let folder = Folder::new();
    for name in ["in", "soft", "hard"] {
        fs::create_dir(folder.path(name)).unwrap();
    }
    folder.write("in/a.png", folder.read("in.png"));
    folder.link("alias", "in");
    folder.link("soft/photo.jpg", "../in/a.png");
    folder.hard_link("hard/a.png", "in/a.png");
    for output in ["missing/../in", "missing/../alias", "in/missing/..", "alias", "soft", "hard"] {
        folder.refuse(
            &format!("filter -e 1 in/a.png photo.jpg -o {output}"),
            "would replace the input in/a.png",
        );
    }
    folder.run(&format!("filter -e {COPY} in/a.png photo.jpg -o missing/../new"));
    assert!(folder.image("new/a.png") == folder.image("in.png") && !folder.path("missing").exists());
}

#[test]
fn an_input_is_replaced_only_under_its_own_name() {
    let folder = modules::folder();
    folder.link("soft.png", "in.png");
    folder.hard_link("hard.png", "in.png");
    folder.link("soft.npy", "row.npy");
    folder.refuse("filter -e 1 in.png -o soft.png", "would replace the input in.png");
    folder.refuse("filter -e 1 in.png -o hard.png", "would replace the input in.png");
    folder.refuse("filter -e 1 soft.png -o in.png", "would replace the input soft.png");
    folder.refuse("run one.fwm row.npy 2 -o soft.npy", "would replace the input row.npy");
    folder.refuse("run one.fwm row.npy 2 -o row.jpg", "is named as a picture");
    folder.run("run one.fwm row.npy 2 -o ./row.npy");
    assert_eq!(modules::read::<f32>(&folder, "row.npy"), [2.0, 4.0, 8.0]);
}

#[test]
fn a_module_or_a_filter_is_never_replaced() {
    let folder = modules::folder();
    folder.link("soft.npy", "one.fwm");
    folder.hard_link("hard.npy", "one.fwm");
    for output in ["one.fwm", "./one.fwm", "soft.npy", "hard.npy"] {
        folder.refuse(&format!("run one.fwm row.npy 2 -o {output}"), "would replace the module one.fwm");
    }
    folder.write("own.filter", COPY);
    folder.link("out.png", "own.filter");
    folder.refuse("filter -f own.filter in.png -o out.png", "would replace the filter own.filter");
}

#[test]
fn two_results_never_go_to_one_file() {
    let folder = modules::folder();
    folder.link("here", ".");
    folder.link("dangling.npy", "new.npy");
    folder.link("soft.npy", "row.npy");
    folder.hard_link("hard.npy", "row.npy");
    let new = ["./new.npy", "here/new.npy", "dangling.npy"].map(|other| ("new.npy", other));
    for (first, second) in new.into_iter().chain([("row.npy", "soft.npy"), ("row.npy", "hard.npy")]) {
        folder.refuse(&format!("{COUNT} -o {first} -o {second}"), "two results cannot go to one file");
    }
    fs::create_dir(folder.path("out")).unwrap();
    folder.link("out/photo.jpg", "in.png");
    folder.refuse("filter -e 1 in.png photo.jpg -o out", "two results cannot go to one file");
}

#[test]
fn a_dangling_link_is_written_through() {
    let folder = modules::folder();
    let names = ["a.png", "b.npy", "c.npy", "d.fwm", "e"];
    names.iter().for_each(|name| folder.link(name, &format!("real-{name}")));
    folder.run(&format!("filter -e {COPY} in.png -o a.png"));
    folder.run("run one.fwm row.npy 1 -o b.npy");
    Array::from(vec![7]).save_npy(folder.path("c.npy")).unwrap();
    Module::load(folder.path("one.fwm")).unwrap().save(folder.path("d.fwm")).unwrap();
    folder.run(&format!("filter -e {COPY} in.png photo.jpg -o e"));
    assert!(names.iter().all(|name| folder.path(name).is_symlink()));
    assert_eq!(
        [folder.image("real-a.png"), folder.image("real-e/in.png")],
        [(); 2].map(|()| folder.image("in.png"))
    );
    assert_eq!(folder.read("real-b.npy"), folder.read("row.npy"));
    assert_eq!(modules::read::<i32>(&folder, "real-c.npy"), [7]);
    assert!(Module::load(folder.path("real-d.fwm")).unwrap().entry("scale").is_ok());
}

#[test]
fn a_link_that_leads_nowhere_is_refused() {
    let folder = Folder::new();
    folder.link("lost.png", "missing/out.png");
    folder.link("circle.png", "missing/../circle.png");
    folder.refuse("filter -e 1 in.png -o lost.png", "its folder does not exist");
    folder.refuse("filter -e 1 in.png -o circle.png", "go round in a circle");
}

#[test]
#[cfg(target_os = "linux")]
fn a_link_to_a_pipe_is_refused() {
    use std::os::fd::AsRawFd;

    let (folder, (_reader, writer)) = (modules::folder(), std::io::pipe().unwrap());
    folder.link("out.png", &format!("/proc/{}/fd/{}", std::process::id(), writer.as_raw_fd()));
    folder.link("out.npy", "out.png");
    for line in ["filter -e 1 in.png -o out.png", "run one.fwm row.npy 2 -o out.npy"] {
        let output = folder.command(line).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("not a plain file"), "{output:?}");
    }
    let saves =
        [Array::from(vec![1]).save_npy(folder.path("out.png")), Module::new().save(folder.path("out.png"))];
    assert!(saves.iter().all(Result::is_err) && folder.path("out.png").is_symlink());
}
