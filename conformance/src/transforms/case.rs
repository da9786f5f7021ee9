//! What proptest generates and shrinks in this mode: a small program, and some transformations of it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::generate::{Case, SHORT, shapes, steps};

/// The sides of an idiom's matrices and images: either side of the smaller tiles'.
const SIDES: &[usize] = &[1, 2, 3, 5, 8, 15, 16, 17, 31, 33];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Transform {
    Forward,
    Reverse,
    Batch,
    /// Into a function at other sizes, which is then applied.
    Trace,
}

/// How a case's program is transformed.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    /// What is done to the program first, from the inside out.
    pub inner: Vec<Transform>,
    /// The one that is checked. It is not `Trace`.
    pub outer: Transform,
    /// Decides the inputs that each transforms, their tangents and their other lanes.
    pub seed: u64,
    /// Whether the target's program has all of the device's types, and not only the floats that the checks need.
    pub has_narrow_floats: bool,
}

impl Plan {
    fn has(&self, transform: Transform) -> bool {
        self.outer == transform || self.inner.contains(&transform)
    }
}

fn plans() -> impl Strategy<Value = Plan> {
    use Transform::*;
    let any_of = || select(&[Forward, Reverse, Reverse, Batch, Batch, Trace][..]);
    let inner = prop_oneof![62 => vec(any_of(), 0), 34 => vec(any_of(), 0..=1), 20 => vec(any_of(), 1), 4 => vec(any_of(), 2)];
    let outer = select(&[Forward, Reverse, Reverse, Batch, Batch][..]).no_shrink();
    (inner, outer, any::<u64>().no_shrink(), prop::bool::weighted(0.4))
        .prop_map(|(inner, outer, seed, has_narrow_floats)| Plan { inner, outer, seed, has_narrow_floats })
}

pub(crate) fn cases() -> impl Strategy<Value = Case> {
    let programs = prop_oneof![
        60 => (shapes(&SHORT[..8], 48), steps(10)),
        36 => (shapes(SHORT, 200), steps(8)),
        4 => (shapes(&[127, 129, 257, 513], 1100), steps(3)),
    ];
    let sides = (vec(select(SIDES), 3), select(&[2, 3][..]));
    let idioms = (sides.prop_map(|(sides, batch)| [sides, vec![batch]].concat()), steps(1));
    let programs = prop_oneof![93 => (programs, Just(false)), 7 => (idioms, Just(true))];
    let ways =
        (prop::bool::weighted(0.15), prop::bool::weighted(0.25), prop::bool::weighted(0.5).no_shrink());
    (programs, plans(), ways).prop_map(|(((shape, steps), idiom), plan, (traced, erased, prefers_smooth))| {
        Case {
            shape,
            steps,
            idiom,
            small: true,
            traced,
            erased,
            smooth: prefers_smooth || plan.has(Transform::Forward) || plan.has(Transform::Reverse),
            batched: plan.has(Transform::Batch),
            plan: Some(plan),
            ..Case::default()
        }
    })
}
