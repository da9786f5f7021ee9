//! What proptest generates and shrinks: a shape and a list of steps, any of which can be left out.

use fusewire::DynArray;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::transforms::Plan;

/// Either side of each vector width, warp and short row, and some primes.
pub(crate) const SHORT: &[usize] = &[1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65, 0];

/// The same for the sizes of groups, tiles, runs and shared histograms.
const MIDDLING: &[usize] = &[
    95, 96, 97, 127, 128, 129, 255, 256, 257, 509, 511, 512, 513, 1023, 1024, 1025, 2047, 2048, 2049, 4095,
    4096, 4097, 8191, 8193,
];

/// The same for the sizes at which work is split between tasks, or takes further passes.
const LONG: &[usize] = &[16_385, 32_771, 65_535, 65_536, 65_537, 131_073, 200_003, 262_145, 524_289];

/// The sides of an idiom's matrices and images: either side of each tile's, and some that are nothing special.
const SIDES: &[usize] = &[
    1, 2, 3, 5, 8, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 72, 96, 100, 127, 128, 129, 132, 191, 255, 256,
    257, 300,
];

/// An operation on halves or complex numbers is up to hundreds of plain ones, and the oracle holds each one's result.
const MAX_ERASED_ELEMENTS: usize = 2500;

/// One random program, its inputs, and how it is run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Case {
    /// The shape that inputs start from.
    pub shape: Vec<usize>,
    pub steps: Vec<CaseStep>,
    /// Whether its one step is an idiom.
    pub idiom: bool,
    /// Whether an idiom must keep its arrays small.
    pub small: bool,
    /// A bit for each pass that is switched off in a second run. If none is set, there is no such run.
    pub passes_off: u8,
    /// Whether it is traced into a function at other sizes, and then called.
    pub traced: bool,
    /// Whether a graph that differs only in the order of two operands runs after it.
    pub twinned: bool,
    /// Whether it has halves and complex numbers.
    pub erased: bool,
    /// How it is differentiated and batched, if it is.
    pub plan: Option<Plan>,
    /// Whether it must have moderate values and finite derivatives.
    pub smooth: bool,
    /// Whether it will be batched, so that no shape may depend on the data.
    pub batched: bool,
    /// One more operation for a smooth program to use.
    pub operation: Option<fn(&DynArray) -> DynArray>,
}

/// One operation of a program.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CaseStep {
    /// Decides the operation, its arguments and any new inputs.
    pub seed: u64,
    /// Whether its result is an output even if a later step uses it.
    pub shown: bool,
}

/// A shape with one axis from `main`, and as much of some others as `budget` elements allow.
pub(crate) fn shapes(main: &'static [usize], budget: usize) -> impl Strategy<Value = Vec<usize>> {
    let other = prop_oneof![6 => select(&SHORT[..5]), 3 => select(SHORT), 1 => select(MIDDLING)];
    (select(main), vec(other, 0..=3), 0..4usize).prop_map(move |(main, others, place)| {
        let mut shape = vec![main];
        for extent in others {
            if shape.iter().map(|&extent: &usize| extent.max(1)).product::<usize>() * extent <= budget {
                shape.push(extent);
            }
        }
        let rank = shape.len();
        shape.rotate_right(place % rank);
        shape
    })
}

pub(crate) fn steps(most: usize) -> impl Strategy<Value = Vec<CaseStep>> {
    let step = (any::<u64>().no_shrink(), prop::bool::weighted(0.15));
    vec(step.prop_map(|(seed, shown)| CaseStep { seed, shown }), 1..=most)
}

/// If `small`, no input is large.
pub(crate) fn cases(small: bool) -> impl Strategy<Value = Case> {
    let (middling, large) = if small { (&MIDDLING[..16], 5000) } else { (MIDDLING, 300_000) };
    let programs = prop_oneof![
        72 => (shapes(SHORT, 1200), steps(12)),
        22 => (shapes(middling, if small { 2500 } else { 12_000 }), steps(6)),
        3 => (shapes(middling, large), steps(2)),
        3 => (shapes(if small { MIDDLING } else { LONG }, large), steps(2)),
    ];
    let sides = (vec(select(SIDES), 3), select(&[2, 3, 5][..]));
    let idioms = (sides.prop_map(|(sides, batch)| [sides, vec![batch]].concat()), steps(1));
    let programs = prop_oneof![86 => (programs, Just(false)), 14 => (idioms, Just(true))];
    let passes_off = prop_oneof![18 => Just(0), 1 => 1..32u8, 1 => Just(u8::MAX)];
    let ways = (passes_off, prop::bool::weighted(0.15), prop::bool::weighted(0.1));
    (programs, ways, prop::bool::weighted(0.2)).prop_map(
        move |(((shape, steps), idiom), (passes_off, traced, twinned), erased)| {
            let erased = erased && (idiom || shape.iter().product::<usize>() <= MAX_ERASED_ELEMENTS);
            Case {
                shape,
                steps,
                idiom,
                small: small || erased,
                passes_off,
                traced,
                twinned,
                erased,
                ..Case::default()
            }
        },
    )
}
