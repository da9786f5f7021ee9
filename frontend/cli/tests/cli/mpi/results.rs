//! Ranks give what one process gives.

use fusewire::prelude::*;

use super::noise;
use crate::Folder;

/// `line` must write `out`.
#[track_caller]
fn is_exact(folder: &Folder, counts: &[usize], line: &str, out: &str) {
    let (text, bytes) = (folder.run(line), folder.read(out));
    for &ranks in counts {
        folder.write(out, "an older result");
        assert_eq!(folder.run_on(ranks, line), text);
        assert!(folder.read(out) == bytes, "{line} differs on {ranks} ranks");
    }
}

#[test]
fn life_is_exact_with_uneven_shares_and_with_more_ranks_than_rows() {
    let folder = Folder::new();
    let step = |cells: &Array<u8>| {
        let rows = cells.rotate([0, -1]) + cells + cells.rotate([0, 1]);
        let around = rows.rotate([-1, 0]) + &rows + rows.rotate([1, 0]) - cells;
        (around.eq(3) | (around.eq(2) & cells.eq(1))).cast::<u8>()
    };
    folder.save_module("life.fwm", noise([9, 8]).cast::<u8>(), |cells| {
        repeat(100, cells, |_, cells| step(cells))
    });
    for (shape, counts) in [([301, 200], &[1, 3][..]), ([3, 500], &[4])] {
        noise(shape).lt(0.3).cast::<u8>().save_npy(folder.path("cells.npy")).unwrap();
        is_exact(&folder, counts, "run life.fwm cells.npy -o out.npy", "out.npy");
    }
}

#[test]
fn a_heat_solver_converges_alike() {
    let folder = Folder::with_grid([203, 150]);
    is_exact(&folder, &[2, 4], "run heat.fwm grid.npy -o out.npy -o steps.npy", "out.npy");
    assert_eq!(folder.run_on(3, "run heat.fwm grid.npy"), folder.run("run heat.fwm grid.npy"));
}

#[test]
fn pi_is_exact_as_a_count_and_within_the_bound_as_a_sum() {
    let folder = Folder::new();
    folder.save_module("pi.fwm", 8usize, |points| {
        let [x, y] = [0u32, 1].map(|stream| Random::new(42).stream(stream).uniform::<f32>([&points]));
        ((&x * &x + &y * &y).le(1.0).cast::<i32>().sum(..), (1.0 - &x * &x).sqrt().mean(..) * 4.0)
    });
    let numbers = |text: String| text.lines().map(|line| line.parse().unwrap()).collect::<Vec<f64>>();
    let (alone, split) =
        (numbers(folder.run("run pi.fwm 3000001")), numbers(folder.run_on(4, "run pi.fwm 3000001")));
    assert_eq!((split.len(), split[0]), (2, alone[0]));
    // Each sum has two levels, with at most 4,096 additions in a chain.
    assert!((split[1] / alone[1] - 1.0).abs() <= 2.0 * 2.0 * 4096.0 * f64::from(f32::EPSILON / 2.0));
    assert!((split[1] - std::f64::consts::PI).abs() < 0.005);
}

#[test]
fn a_repeated_filter_is_exact() {
    is_exact(&Folder::new(), &[4], "filter -f blur photo.jpg --repeat 10 -o out.png", "out.png");
}

#[test]
fn each_rank_may_use_a_device() {
    let folder = Folder::with_grid([33, 20]);
    for local in ["opencl", "wgpu"] {
        if fusewire_skip::unless_absent(Target::named(local)).is_some() {
            folder.run(&format!("run steps.fwm grid.npy 5 -o alone.npy --target {local}"));
            folder.run_on(2, &format!("run steps.fwm grid.npy 5 -o split.npy --target mpi:{local}"));
            assert!(folder.read("alone.npy") == folder.read("split.npy"), "{local}");
        }
    }
}

#[test]
fn ranks_on_one_host_take_different_devices() {
    if fusewire_skip::unless_absent(Target::named("opencl")).is_none() {
        return;
    }
    let folder = Folder::new();
    folder.save_module("ramp.fwm", 8usize, |length| Array::<i64>::positions([length], 0));
    // PoCL offers two devices here, and the second rank's error names the one that it has.
    let rank = "-n 1 -x POCL_DEVICES fusewire run ramp.fwm 80000000 -o out.npy --target mpi:opencl";
    let mut job = folder.mpirun(&format!("{rank} : -x POCL_MEMORY_LIMIT=1 {rank}"));
    job.env("POCL_DEVICES", "pthread pthread").env("OCL_ICD_VENDORS", "pocl.icd");
    let message = String::from_utf8(job.output().unwrap().stderr).unwrap();
    assert!(
        message.contains("rank 1: an array of 320000000 bytes is past the limit of `opencl:1`"),
        "{message}"
    );
}

#[test]
fn without_a_launcher_there_is_one_rank() {
    let (folder, line) = (Folder::with_grid([20, 10]), "run steps.fwm grid.npy 3");
    assert_eq!(folder.run(&format!("{line} --target mpi")), folder.run(line));
}

#[test]
fn ranks_find_their_rows_in_any_order_of_axes_and_bytes() {
    let folder = Folder::new();
    let example = Array::<i16>::positions([1, 5, 3, 2], 1);
    folder.save_module("copy.fwm", &example, |a| a + 1);
    for (descr, fortran) in [(">i2", "True"), ("<i2", "False")] {
        let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': (1, 7, 3, 2), }}\n");
        let start = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat();
        folder.write("in.npy", [start, (0..84).collect()].concat());
        is_exact(&folder, &[3], "run copy.fwm in.npy -o out.npy", "out.npy");
    }
}

#[test]
fn explain_is_printed_once_and_shows_the_halos() {
    let explanation = Folder::new().run_on(2, "explain -f blur");
    assert_eq!(explanation.matches("== split, on rank 0 of 2 ==").count(), 1);
    assert!(explanation.contains("240..242 of axis 0 (3840 bytes)"), "{explanation}");
    let explanation = Folder::with_grid([50, 100]).run_on(2, "explain steps.fwm grid.npy -3");
    assert!(explanation.contains("f32[50, 100], 25..26 of axis 0 (400 bytes)"), "{explanation}");
}
