//! The command under Open MPI's `mpirun`.

mod failures;
mod manual;
mod resources;
mod results;

use std::process::{Command, Output};

use fusewire::prelude::*;
use fusewire::{Arrays, Inputs};

use crate::Folder;

const FUSEWIRE: &str = env!("CARGO_BIN_EXE_fusewire");

/// Options for any job. One that takes longer is taken to hang.
const OPTIONS: &str = "--allow-run-as-root --oversubscribe --timeout 240 --mca mpi_yield_when_idle 1 --mca pml ob1,monitoring --mca rtc ^hwloc";

fn diffuse(t: &Array<f32>, edge: Edge<f32>) -> Array<f32> {
    let [up, down, left, right] = [[-1, 0], [1, 0], [0, -1], [0, 1]].map(|by| t.shift(by, edge));
    t + (up + down + left + right - t * 4.0) * 0.2
}

fn noise(shape: [usize; 2]) -> Array<f32> {
    Random::new(7).uniform(shape)
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Folder {
    fn save_module<I: Inputs, R: Arrays>(&self, name: &str, examples: I, body: impl FnOnce(I::Traced) -> R)
    where
        R::Owned: Arrays<Owned = R::Owned>,
    {
        let mut module = Module::new();
        module.add("main", &Function::trace(examples, body).unwrap()).unwrap();
        module.save(self.path(name)).unwrap();
    }

    /// It has `grid.npy`; `steps.fwm`, which takes a grid and a number of steps; and `heat.fwm`, which steps
    /// until little changes, and also gives how often it did.
    fn with_grid(shape: [usize; 2]) -> Folder {
        let (folder, example) = (Folder::new(), noise([9, 8]));
        noise(shape).save_npy(folder.path("grid.npy")).unwrap();
        folder.save_module("steps.fwm", (&example, 1), |(t, steps)| {
            repeat(steps, t, |_, t| diffuse(t, Edge::Clamp))
        });
        folder.save_module("heat.fwm", &example, |t| {
            let step = |(t, _, steps): &(Array<f32>, Array<f32>, Array<i32>)| {
                let next = diffuse(t, Edge::Constant(0.0));
                (next.clone(), (next - t).abs().max(..), steps + 1)
            };
            let start = (t, Array::constant(f32::INFINITY), Array::constant(0));
            let (t, _, steps) = repeat_while(10_000, start, |(_, change, _)| change.gt(1e-3), step);
            (t, steps)
        });
        folder
    }

    /// `mpirun` on this host. `line` is split at its spaces, and `fusewire` in it is the command.
    fn mpirun(&self, line: &str) -> Command {
        let mut command = Command::new("mpirun");
        command.args(OPTIONS.split(' ')).args([
            "--mca",
            "btl",
            "self,vader",
            "--mca",
            "oob_tcp_if_include",
            "lo",
        ]);
        command.args(line.split(' ').map(|word| if word == "fusewire" { FUSEWIRE } else { word }));
        command.current_dir(&self.0).env("FUSEWIRE_TARGET", "mpi").env("FUSEWIRE_MPI_SPLIT_BYTES", "16");
        command
    }

    /// Runs a command that must succeed on some ranks, and gives what they printed.
    #[track_caller]
    fn run_on(&self, ranks: usize, line: &str) -> String {
        printed(self.mpirun(&format!("-n {ranks} fusewire {line}")).output().unwrap())
    }
}
