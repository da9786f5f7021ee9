//! What a gradient's graph is made of.

use fusewire::Arrays;
use fusewire::ir::graph::{Graph, Operation};
use fusewire::prelude::*;

use crate::{numbers, reference};

fn graph(arrays: impl Arrays) -> Graph {
    reference().explain(arrays).unwrap().graph
}

fn scatters(function: impl FnOnce(&Array<f64>) -> Array<f64>) -> bool {
    let graph = graph(grad(numbers(&[90, 70], 0), |x| function(x).powi(2).sum(..)));
    graph.nodes().any(|(_, node)| matches!(node.operation, Operation::Scatter(_) | Operation::Put))
}

#[test]
fn a_stencil_needs_no_scatter() {
    for edge in [Edge::Clamp, Edge::Wrap, Edge::Mirror, Edge::Constant(1.0)] {
        assert!(!scatters(|x| x.shift([1, 0], edge) - x.shift([-2, 13], edge) * x), "{edge:?}");
        assert!(!scatters(|x| x.convolve(&numbers(&[3, 5], 1), edge)), "{edge:?}");
        assert!(!scatters(|x| x.pad([2, 1], [0, 3], edge).sliding_windows(1, 3).sum(-1)), "{edge:?}");
    }
    assert!(!scatters(|x| x.slice(0, 1..) - x.slice(0, ..-1)));
    assert!(!scatters(|x| x.pad_reflected([2, 2], [2, 2])));
}

#[test]
fn a_product_needs_no_scatter() {
    assert!(!scatters(|x| x.matmul(&x.transpose())));
    assert!(!scatters(|x| x.reshape([9, 10, 70]).matmul(&numbers(&[70, 5], 1))));
    assert!(!scatters(|x| x.index_axis(0, 3).outer(&x.index_axis(1, 0))));
}

#[test]
fn a_gather_needs_a_scatter() {
    assert!(scatters(|x| x.take(0, &Array::from(vec![3, 3, 1]), Edge::Clamp)));
}

#[test]
fn a_gradient_reads_back_from_its_text() {
    let gradient = graph(grad(numbers(&[9, 7], 0), |x| {
        let smoothed = repeat(5, x, |_, x| (x.shift([1, -1], Edge::Mirror) * x).tanh());
        let each = for_each(3, &smoothed.pad_reflected([1, 2], [2, 0]), |_, x| x.sin());
        let ruled = custom_jvp(&each, |x| x.exp(), |_, result, change| result * change);
        let picked = ruled.cumprod(1).sort(0).take(0, &Array::from(vec![3, 3, 1]), Edge::Wrap);
        (picked.max(0) * stop_gradient(x.sum(..))).sum(..)
    }));
    let text = gradient.to_string();
    assert!(["repeat", "scatter", "scan"].iter().all(|word| text.contains(word)), "{text}");
    assert_eq!(text.parse::<Graph>().as_ref(), Ok(&gradient), "{text}");
}

#[test]
fn adding_to_an_element_passes_its_cotangent_on_unchanged() {
    let graph = graph(grad(numbers(&[90, 70], 0), |x| {
        let sum = x.index_axis(1, 30).index_axis(0, 2) + 1.0;
        x.update_at([2, 30], &[1, 1], &sum.insert_axis(0).insert_axis(0)).powi(2).sum(..)
    }));
    assert_eq!(graph.nodes().filter(|(_, node)| node.operation.is_update()).count(), 1);
}
