//! The commands and the program in docs/mpi.md.

use std::fs;
use std::path::Path;

use fusewire::prelude::*;

use super::{FUSEWIRE, noise, printed};
use crate::Folder;

const PAGE: &str = include_str!("../../../../../docs/mpi.md");

#[test]
fn its_commands_run() {
    let folder = Folder::with_grid([20, 30]);
    folder.save_module("heat.fwm", noise([9, 8]), |t| t.shift([1, 0], Edge::Clamp));
    let picture = image::GrayImage::from_fn(30, 20, |x, y| [(x * y) as u8].into());
    picture.save(folder.path("photo.png")).unwrap();
    let lines = PAGE.lines().filter_map(|line| line.strip_prefix("mpirun "));
    let said = lines.map(|line| printed(folder.mpirun(line).output().unwrap())).collect::<String>();
    assert!(said.contains("== split, on rank 0 of 4 =="), "{said}");
    assert!(folder.path("out.npy").exists() && folder.path("out.png").exists());
}

#[test]
fn its_program_gives_what_one_process_does() {
    let source = include_str!("../../../../array/examples/ranks.rs");
    assert!(PAGE.contains(source.split_once("\n\n").unwrap().1));
    let folder = Folder::with_grid([20, 30]);
    let example = Path::new(FUSEWIRE).with_file_name("examples/ranks");
    let [alone, split] = ["-n 1", "-n 3"].map(|ranks| {
        let peak = printed(folder.mpirun(ranks).arg(&example).output().unwrap());
        (peak, fs::read(folder.path("out.npy")).unwrap())
    });
    assert!(alone == split && alone.1 != folder.read("grid.npy"));
}
