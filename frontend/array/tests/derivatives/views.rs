//! Gradients through random chains of views, against a count of which element each one reads.

use fastrand::Rng;
use fusewire::linalg::diagonal;
use fusewire::prelude::*;
use itertools::Itertools;

use crate::{elements, numbers, reference};

const CHAINS: u64 = 1500;
const MAX_ELEMENTS: usize = 20_000;

/// A description, and the view.
type View = (String, Box<dyn Fn(&Array<f64>) -> Array<f64>>);

/// A view that may not suit the shape, and is then an error.
fn random_view(rng: &mut Rng, shape: &[usize]) -> View {
    macro_rules! view {
        ($method:ident $(, $argument:ident)*) => {(
            format!("{}{:?}", stringify!($method), ($(&$argument,)*)),
            Box::new(move |a: &Array<f64>| a.$method($(Clone::clone(&$argument)),*)),
        )};
    }
    let place = rng.usize(..shape.len().max(1));
    let (axis, extent) = (place as isize, shape.get(place).map_or(1, |&extent| extent as isize));
    let edge = rng.choice([Edge::Clamp, Edge::Wrap, Edge::Mirror, Edge::Constant(0.0)]).unwrap();
    // Some pass through the array more than once.
    let widths = |rng: &mut Rng| {
        let width =
            |&extent: &usize| [0, rng.isize(0..3), rng.isize(0..=3 * extent.min(9) as isize)][rng.usize(..3)];
        shape.iter().map(width).collect_vec()
    };
    let (before, after) = (widths(rng), widths(rng));
    let offsets = before.iter().zip(&after).map(|(before, after)| before - after).collect_vec();
    let counts = shape.iter().map(|_| rng.usize(1..=3)).collect_vec();
    let (start, count, stride) = (rng.isize(0..extent.max(1)), rng.isize(0..=extent), rng.isize(-3..=3));
    match rng.usize(..16) {
        0..3 => view!(shift, offsets, edge),
        3 | 4 => view!(pad, before, after, edge),
        5 => view!(pad_reflected, before, after),
        6 | 7 => view!(section, axis, start, count, stride),
        8 => view!(sliding_windows, axis, count),
        9 => view!(stretch, counts),
        10 => view!(replicate, counts),
        11 => {
            let mut order = (0..shape.len() as isize).collect_vec();
            rng.shuffle(&mut order);
            view!(permute, order)
        }
        12 => {
            let len: usize = shape.iter().product();
            let rows = rng.choice((1..=12).filter(|&rows| len.is_multiple_of(rows)).collect_vec()).unwrap();
            let shape = if rng.bool() { vec![rows, len / rows] } else { vec![len / rows, rows] };
            view!(reshape, shape)
        }
        13 => view!(index_axis, axis, start),
        14 => (format!("diagonal({stride})"), Box::new(move |a| diagonal(a, stride))),
        _ => (
            format!("joined to its reverse({axis})"),
            Box::new(move |a| concatenate([a, &a.reverse(axis)], axis)),
        ),
    }
}

fn random_chain(rng: &mut Rng, source: &Array<f64>) -> Vec<View> {
    let (length, mut chain, mut last) = (rng.usize(1..=4), Vec::new(), source.clone());
    while chain.len() < length {
        let view = random_view(rng, &last.shape().unwrap());
        let next = view.1(&last);
        if next.shape().is_ok_and(|shape| shape.iter().product::<usize>() <= MAX_ELEMENTS) {
            last = next;
            chain.push(view);
        }
    }
    chain
}

#[test]
fn each_element_gets_the_weights_of_all_that_read_it() {
    let (reference, cpu) = (reference(), Target::named("cpu").unwrap());
    for seed in 0..CHAINS {
        let mut rng = Rng::with_seed(seed);
        // A small window of a large array is added in place.
        let shape = match seed % 50 {
            0 => vec![rng.usize(60..80), rng.usize(70..90)],
            _ => (0..rng.usize(1..=3)).map(|_| rng.choice([1, 2, 3, 4, 5, 6, 9, 12]).unwrap()).collect(),
        };
        // Elements are numbered from 1, since a constant edge gives 0.
        let len: usize = shape.iter().product();
        let labels = Array::from_vec((1..=len).map(|label| label as f64).collect(), &shape[..]).unwrap();
        let chain = random_chain(&mut rng, &labels);
        let viewed = |source: &Array<f64>| chain.iter().fold(source.clone(), |array, (_, view)| view(&array));
        let weights = numbers(&viewed(&labels).shape().unwrap(), seed);
        let mut expected = vec![0.0; len + 1];
        for (label, weight) in elements(&viewed(&labels)).into_iter().zip_eq(elements(&weights)) {
            expected[label as usize] += weight;
        }
        let gradient = grad(&labels, |source| (viewed(source) * &weights).sum(..));
        let target = if seed % 15 == 0 { &cpu } else { &reference };
        let found = target.eval(gradient).and_then(|gradient| gradient.to_vec());
        let names = chain.iter().map(|(name, _)| name).join(", ");
        assert_eq!(found.as_deref(), Ok(&expected[1..]), "chain {seed} on {target:?}: {shape:?}, {names}");
    }
}

#[test]
fn a_convolution_of_nothing_has_gradients_of_zero() {
    let arrays = (numbers(&[0, 1, 1, 1], 0), numbers(&[2, 2, 5, 5], 1));
    let (of_signal, of_weights) = grad(arrays, |(x, weights)| x.convolve(weights, Edge::Clamp).sum(..));
    assert_eq!((elements(&of_signal), elements(&of_weights)), (vec![], vec![0.0; 100]));
}
