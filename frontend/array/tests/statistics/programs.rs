//! A selection is an operation like any other: in loops, modules and text.

use fusewire::ir::graph::Graph;
use fusewire::prelude::*;

use crate::{assert_same, computed, eighths, targets};

fn summary(a: &Array<f32>) -> Array<f32> {
    let smooth = a.pad_reflected([0, 1], [0, 1]).sliding_windows(1, 3).median(-1);
    let least = smooth.smallest(1, 1).values.sum(1);
    smooth.quantile(0.3f32, 1, Quantile::Linear) + least + a.gradient(1, 1.0, Ends::Linear).erfc().median(1)
}

#[test]
fn a_saved_function_runs_at_other_sizes() {
    let matrix = |shape: [usize; 2]| Array::from_vec(eighths(shape[0] * shape[1]), shape).unwrap();
    let (mut module, folder) = (Module::new(), tempfile::tempdir().unwrap());
    module.add("summary", &Function::trace(matrix([6, 9]), |a| summary(&a)).unwrap()).unwrap();
    module.save(folder.path().join("summary.fwm")).unwrap();
    let loaded = Module::load(folder.path().join("summary.fwm")).unwrap();
    for target in targets(["cpu", "reference"]) {
        for array in [[6, 9], [1, 2], [2, 1100]].map(matrix) {
            let got = loaded.entry("summary").unwrap().call(&target, &array).unwrap()[0].typed::<f32>();
            assert_same(&got.to_vec().unwrap(), &computed(&target, summary(&array)));
        }
    }
}

#[test]
fn in_a_loop() {
    let start = Array::from(eighths(1200));
    let step = |a: &Array<f32>| (a - a.median(0)).abs();
    for target in targets(["cpu", "reference"]) {
        let looped = repeat(2, &start, |_, a| step(a));
        assert_same(&computed(&target, looped), &computed(&target, step(&step(&start))));
    }
}

#[test]
fn the_text_of_a_definition_reads_back() {
    let median = Array::from(eighths(1200)).median(0);
    let graph = Target::named("reference").unwrap().explain(&median).unwrap().graph;
    assert!(graph.to_string().parse::<Graph>().unwrap() == graph);
}
