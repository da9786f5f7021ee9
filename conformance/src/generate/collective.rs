//! Recipes in which many elements meet.

use fusewire::{Array, DType, DynArray, Scalar, cond};

use super::{ANY, ARITHMETIC, BITS, Class, Flavour, Generator, INEXACT, INTEGER, NUMBER, Value};

type Combine = Box<dyn Fn(&[DynArray], &[DynArray]) -> Vec<DynArray>>;

/// A combiner and the arrays that it is for. Those made here are exactly associative, or are float sums, unless the
/// target promises an order.
pub(super) struct Monoid {
    pub arrays: Vec<DynArray>,
    pub identity: Vec<DynArray>,
    pub commutes: bool,
    pub combine: Combine,
}

/// Whether any combiner on this type has one right result.
fn may_round(g: &Generator, dtype: DType) -> bool {
    g.capabilities.reproducible && dtype.is_float() && g.case.plan.is_none()
}

/// One that commutes, on one array.
fn simple_monoid(g: &mut Generator, a: &Value) -> Monoid {
    let (dtype, int) = (a.dtype, |value| Scalar::from_int(a.dtype, value));
    let offset = g.scalar(dtype);
    let captured = g.input_of(Flavour::Whole(0, 0), dtype, &[]).array ^ offset;
    let one = |combine: fn(&DynArray, &DynArray) -> DynArray| -> Combine {
        Box::new(move |a, b| vec![combine(&a[0], &b[0])])
    };
    let (identity, combine): (Scalar, Combine) = match g.below(8) {
        2 if may_round(g, dtype) => (int(1), one(|a, b| a * b)),
        3 if may_round(g, dtype) => (int(0), one(|a, b| (a * a + b * b).sqrt())),
        0 if NUMBER(dtype) => (Scalar::lowest(dtype), one(|a, b| a.maximum(b))),
        1 if NUMBER(dtype) => (Scalar::highest(dtype), one(|a, b| b.minimum(a))),
        2 if BITS(dtype) => (int(-1), one(|a, b| a & b)),
        3 if BITS(dtype) => (int(0), one(|a, b| a | b)),
        4 if INTEGER(dtype) => (int(0), one(|a, b| a + b + a * b)),
        5 if INTEGER(dtype) => (offset, Box::new(move |a, b| vec![&a[0] + &b[0] - &captured])),
        choice if INEXACT(dtype) || (INTEGER(dtype) && choice == 6) => (int(0), one(|a, b| a + b)),
        _ => (int(0), one(|a, b| a ^ b)),
    };
    Monoid { arrays: vec![a.array.clone()], identity: vec![g.single(identity)], commutes: true, combine }
}

fn monoid(g: &mut Generator, a: &Value) -> Monoid {
    let integer = if INTEGER(a.dtype) { a.dtype } else { g.dtype(INTEGER) };
    let odd = |g: &mut Generator| g.input_of(Flavour::Factors, integer, &a.shape).array;
    let zero = Scalar::zero(integer);
    let (arrays, identity, commutes, combine): (_, Vec<Scalar>, _, Combine) = match g.below(7) {
        // Composes the maps x -> m x + c. Odd factors never forget an element.
        0 | 1 => {
            let compose = |f: &[DynArray], h: &[DynArray]| vec![&f[0] * &h[0], &f[1] * &h[0] + &h[1]];
            let dtype = if may_round(g, a.dtype) { a.dtype } else { integer };
            let arrays = vec![g.input_of(Flavour::Factors, dtype, &a.shape).array, a.cast(dtype).array];
            (arrays, vec![Scalar::from_int(dtype, 1), Scalar::zero(dtype)], false, Box::new(compose))
        }
        // A sum that starts again at each flag.
        2 => {
            let segmented = |x: &[DynArray], y: &[DynArray]| {
                vec![&x[0] | &y[0], cond(y[0].typed::<bool>(), &y[1], &x[1] + &y[1])]
            };
            let period = g.pick(&[2, 50, 5000]);
            let flags = g.input_of(Flavour::Edges(period), DType::Bool, &a.shape).array;
            (vec![flags, a.cast(integer).array], vec![false.into(), zero], false, Box::new(segmented))
        }
        // The last element that is not zero.
        3 if BITS(a.dtype) => {
            let zero = Scalar::zero(a.dtype);
            let last = move |x: &[DynArray], y: &[DynArray]| vec![cond(y[0].ne(zero), &y[0], &x[0])];
            (vec![a.array.clone()], vec![zero], false, Box::new(last))
        }
        4 if NUMBER(a.dtype) => {
            let summary = |x: &[DynArray], y: &[DynArray]| {
                vec![x[0].minimum(&y[0]), &x[1] + &y[1], x[2].maximum(&y[2])]
            };
            let arrays = vec![a.array.clone(), odd(g), g.like(&a.shape, a.dtype)];
            (arrays, vec![Scalar::highest(a.dtype), zero, Scalar::lowest(a.dtype)], true, Box::new(summary))
        }
        _ => return simple_monoid(g, a),
    };
    Monoid {
        arrays,
        identity: identity.into_iter().map(|value| g.single(value)).collect(),
        commutes,
        combine,
    }
}

pub(super) fn custom(g: &mut Generator, running: bool) -> Option<DynArray> {
    let (a, axis) = g.along(ANY);
    let (axes, monoid) = (g.axes(&a), monoid(g, &a));
    monoid.fold(g, running, axis, axes)
}

impl Monoid {
    /// A scan along `axis` if it is `running`, and otherwise a reduction over `axes`.
    pub fn fold(self, g: &mut Generator, running: bool, axis: isize, axes: Vec<isize>) -> Option<DynArray> {
        let Monoid { arrays, identity, commutes, combine } = self;
        let combine = |earlier: &Vec<DynArray>, later: &Vec<DynArray>| combine(earlier, later);
        let results = match running {
            true => fusewire::scan(arrays, axis, identity, combine),
            false if commutes && g.one_in(2) => fusewire::reduce_commutative(arrays, axes, identity, combine),
            false => fusewire::reduce(arrays, axes, identity, combine),
        };
        g.keep_all(results)
    }
}

pub(super) fn product(g: &mut Generator, running: bool) -> Option<DynArray> {
    let (mut a, axis) = g.along(ARITHMETIC);
    if a.len() > 64 || g.one_in(2) {
        a = g.input_of(Flavour::Factors, a.dtype, &a.shape);
    }
    Some(if running { a.cumprod(axis) } else { a.product(g.axes(&a)) })
}

/// An array against its own reduction, as in a softmax.
pub(super) fn against_total(g: &mut Generator) -> Option<DynArray> {
    let (a, axis) = g.along(NUMBER);
    let total = if g.one_in(2) { a.sum(axis) } else { a.max(axis) };
    Some(a.array - total.insert_axis(axis))
}

/// A shape to send updates into: tiny, either side of what shared memory holds, or like the updates' own.
/// A transformed program runs many times, so it seldom has a large one.
pub(super) fn bins(g: &mut Generator) -> Vec<usize> {
    let own = &g.case.shape[..];
    if g.case.plan.is_some() && !g.one_in(20) {
        return g.pick(&[&[1][..], &[7], &[7], &[3, 5], &[0], &[2, 3, 4], own, own]).to_vec();
    }
    g.pick(&[&[1][..], &[7], &[256], &[257], &[3999], &[4097], &[3, 5], &[0], &[2, 3, 4], own, own]).to_vec()
}

pub(super) fn destinations(g: &mut Generator, updates: &Value, bins: &[usize]) -> Vec<DynArray> {
    let inside = g.one_in(3);
    bins.iter().map(|&extent| g.indices(&updates.shape, extent, inside)).collect()
}

pub(super) fn scatter(
    g: &mut Generator,
    class: Class,
    operation: fn(&DynArray, Vec<DynArray>, DynArray) -> DynArray,
) -> Option<DynArray> {
    let (updates, bins) = (g.of(class), bins(g));
    let base = g.like(&bins, updates.dtype).broadcast_to(&bins);
    Some(operation(&base, destinations(g, &updates, &bins), updates.array))
}

pub(super) fn histogram(g: &mut Generator) -> Option<DynArray> {
    let (updates, bins) = (g.of(ANY), bins(g));
    let (indices, monoid) = (destinations(g, &updates, &bins), simple_monoid(g, &updates));
    let combine = |a: &DynArray, b: &DynArray| {
        (monoid.combine)(std::slice::from_ref(a), std::slice::from_ref(b)).remove(0)
    };
    Some(fusewire::histogram(bins, indices, updates.array, &monoid.identity[0], combine))
}

pub(super) fn bincount(g: &mut Generator) -> Option<DynArray> {
    let bins = bins(g)[0];
    Some(g.indices(&g.case.shape, bins, false).bincount(bins).to_dyn())
}

pub(super) fn sort_by_key(g: &mut Generator) -> Option<DynArray> {
    let (keys, axis) = g.along(ANY);
    let values = (0..=g.below(3)).map(|_| {
        let dtype = g.dtype(ANY);
        g.like(&keys.shape, dtype)
    });
    let sorted = fusewire::sort_by_key(&keys, values.collect::<Vec<_>>(), axis);
    g.keep_all(sorted)
}

/// The pool holds only arrays of known shape, so the kept rows become an output, and their sum goes on.
pub(super) fn filter(g: &mut Generator) -> Option<DynArray> {
    if g.depth > 0 {
        return None;
    }
    let (a, _) = g.along(ANY);
    let leading = 1 + g.below(a.shape.len());
    let sizes = &a.sizes().ok()?[..leading];
    // The lanes of a batch must all keep as many.
    let mask = if g.case.batched {
        (Array::<i32>::positions(sizes, 0) % 3).ne(1)
    } else {
        g.mask(&a.shape[..leading])
    };
    let mask = mask.broadcast_to(sizes);
    let kept = a.filter(&mask);
    let numbers = if a.dtype == DType::Bool { kept.cast_to(DType::I32) } else { kept.clone() };
    let shown = match g.below(4) {
        0 => kept.sort(0),
        1 => numbers.cumsum(0),
        _ => kept,
    };
    if g.may_count() {
        g.program.outputs.push(shown);
    }
    Some(numbers.sum(0))
}
