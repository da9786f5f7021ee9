//! A transform is an operation like any other: in loops, functions, modules and text.

use fusewire::ir::graph::Graph;
use fusewire::prelude::*;
use fusewire::{ErrorKind, Passes, fft};

use crate::{assert_near, targets, whole_numbers};

/// Moves each row of a signal one place to the right, by turning its phases.
fn delayed(signal: &Array<f64>) -> Array<f64> {
    let angles = fft::rfftfreq(signal.size(-1), 1.0f64) * -std::f64::consts::TAU;
    let spectrum = fft::rfft(signal, -1) * complex(angles.cos(), angles.sin());
    fft::irfft(&spectrum, fft::Over::axes(-1).lengths([signal.size(-1)]))
}

#[test]
fn in_a_loop_and_without_the_passes() {
    let signal = whole_numbers(&[2, 8]).cast::<f64>();
    for target in targets(["cpu", "reference", "opencl"]) {
        let moved = target.eval(repeat(5, &signal, |_, signal| delayed(signal))).unwrap();
        assert_near(&moved, &signal.rotate([0, -5]), 1e-13);
    }
    for target in targets(["cpu", "wgpu"]) {
        let plain = target.with_passes(Passes::none()).eval(fft::rfft(&signal.cast::<f32>(), 1)).unwrap();
        assert_near(&plain.im().cast(), &fft::rfft(&signal, 1).im(), 1e-5);
    }
}

#[test]
fn a_saved_function_runs_at_other_sizes() {
    let (mut module, folder) = (Module::new(), tempfile::tempdir().unwrap());
    let traced = Function::trace(whole_numbers(&[2, 8]).cast::<f64>(), |signal| delayed(&signal)).unwrap();
    module.add("delayed", &traced).unwrap();
    module.save(folder.path().join("delayed.fwm")).unwrap();
    let loaded = Module::load(folder.path().join("delayed.fwm")).unwrap();
    let loaded = loaded.entry("delayed").unwrap();
    for target in targets(["cpu", "reference"]) {
        for shape in [[2, 8], [5, 37], [1, 1], [0, 6]] {
            let signal = whole_numbers(&shape).cast::<f64>();
            assert_near(&loaded.call(&target, &signal).unwrap()[0].typed(), &signal.rotate([0, -1]), 1e-13);
        }
        let error = loaded.call(&target, whole_numbers(&[2, 0]).cast::<f64>()).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("at least 1"), "{error}");
    }
}

#[test]
fn the_text_of_a_definition_reads_back() {
    let spectrum = fft::fft(&whole_numbers(&[2, 37]).cast::<f32>(), 1);
    let graph = Target::named("reference").unwrap().explain(&spectrum).unwrap().graph;
    assert!(graph.to_string().parse::<Graph>().unwrap() == graph);
}
