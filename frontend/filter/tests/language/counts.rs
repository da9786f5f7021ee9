//! What the compiler makes of filters, in counts of kernels, loops and compiles.

use std::num::NonZero;

use fusewire::ir::graph::Operation;
use fusewire::{DynArray, MulticoreTarget};
use fusewire_filter::{Filter, Options};

use crate::{noise, shipped};

/// The per-element loops and the reads of arrays in the optimised graph, outside any loop.
fn loops_and_reads(filter: &Filter, image: &DynArray, options: &Options) -> (usize, usize) {
    let output = filter.apply(Some(image), options).unwrap();
    let graph = MulticoreTarget::new().unwrap().explain(output).unwrap().graph;
    let count = |is: fn(&Operation) -> bool| graph.nodes().filter(|(_, node)| is(&node.operation)).count();
    (count(|op| matches!(op, Operation::While(_))), count(|op| matches!(op, Operation::Gather(_))))
}

#[test]
fn the_gradient_is_one_kernel_with_its_loops_gone() {
    // Its six weights that are not zero need a read each, with another for any alpha. So does the alpha that is kept.
    for (channels, reads) in [(3, 6), (4, 13)] {
        let (target, image) = (MulticoreTarget::new().unwrap(), noise([427, 640, channels]));
        let _ = shipped("gradient").run(&target, Some(&image), &Options::new()).unwrap();
        assert_eq!((target.stats().compiles, target.stats().launches), (1, 1));
        assert_eq!(loops_and_reads(&shipped("gradient"), &image, &Options::new()), (0, reads));
    }
}

#[test]
fn only_short_sums_with_known_bounds_are_written_out() {
    let (image, options) = (noise([20, 30, 3]), Options::new().set("n", 4));
    for (last, expected) in [("n", (0, 5)), ("n + col", (1, 0)), ("n * 100", (1, 0))] {
        let filter = Filter::parse(&format!("sum i from 0 to {last} of red(row, col + i)")).unwrap();
        assert_eq!(loops_and_reads(&filter, &image, &options), expected, "{last}");
    }
}

#[test]
fn a_rotation_through_100_angles_compiles_once() {
    let (target, image, rotate) = (MulticoreTarget::new().unwrap(), noise([107, 160, 3]), shipped("rotate"));
    for step in 0..100 {
        let _ = rotate.run(&target, Some(&image), &Options::new().set("angle", step as f32 * 3.6)).unwrap();
    }
    let stats = target.stats();
    assert_eq!((stats.plans, stats.compiles, stats.launches), (1, 1, 100));
}

#[test]
fn inputs_of_several_sizes_compile_once() {
    for name in ["gradient", "blur", "rotate"] {
        let target = MulticoreTarget::new().unwrap();
        for shape in [[427, 640, 3], [640, 427, 3], [101, 333, 3], [600, 800, 3]] {
            let _ = shipped(name).run(&target, Some(&noise(shape)), &Options::new()).unwrap();
        }
        assert_eq!((target.stats().compiles, target.stats().launches), (1, 4), "{name}");
    }
}

#[test]
fn repeating_takes_three_compiles_and_flat_memory() {
    let [few, many] = [5, 200].map(|passes| {
        let (target, options) =
            (MulticoreTarget::new().unwrap(), Options::new().repeat(NonZero::new(passes).unwrap()));
        let _ = shipped("blur").run(&target, Some(&noise([40, 50, 3])), &options).unwrap();
        target.stats()
    });
    assert_eq!((many.compiles, many.launches), (3, 200));
    assert_eq!(many.allocations, few.allocations);
}
