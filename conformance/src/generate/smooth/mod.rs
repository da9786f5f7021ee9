//! Programs that can be differentiated: their values are finite and moderate, and no operand is at a singularity.
//!
//! So a derivative that is not finite is a fault, and a small step of an input is never lost in a large sum. They do
//! have kinks and jumps, which the checks find for themselves.

mod combiners;
mod domains;
mod loops;
mod routines;
mod rules;

use fusewire::{Array, DType, DynArray, ErrorKind, Random, Scalar, Target, cond};

use super::recipes::Recipe;
use super::{ARITHMETIC, FLOAT, Flavour, Generator, INEXACT, Steered, stored_elements};
use crate::compare::guarded;

/// A step is tried again if it gives a float that is larger than this.
const MAX_MAGNITUDE: f64 = 1000.0;

/// Integers are kept under this, since any may be cast to a float.
const INTEGER_PERIOD: i128 = 101;

/// A bitcast has no derivative, nor has a kernel without a rule, nor the factors of a singular matrix. The others
/// never touch a float.
const LEFT_OUT: &[&str] = &[
    "bitcast",
    "parallel_for_each",
    "factor",
    "not",
    "and",
    "or",
    "xor",
    "shl",
    "shr",
    "gcd",
    "count_ones",
    "bincount",
    "all",
    "any",
];

/// Those that only these programs use, and that scalar code may use too.
pub(super) const SMOOTH_ELEMENT_RECIPES: &[(&str, usize, Recipe)] = &[
    ("special function", 6, domains::special_function),
    ("untaken side", 2, untaken_side),
    ("custom_jvp", 2, rules::forward),
    ("custom_vjp", 2, rules::reverse),
    ("with_derivative_of", 2, rules::surrogate),
    ("stop_gradient", 1, rules::stopped),
];

/// Those that only these programs use, and that need whole arrays.
pub(super) const SMOOTH_ARRAY_RECIPES: &[(&str, usize, Recipe)] = &[
    ("seeded random", 2, seeded_random),
    ("product with zeros", 1, product_with_zeros),
    ("masked sum", 1, masked_sum),
    ("log_sum_exp", 1, |g| g.over_axes(FLOAT, DynArray::log_sum_exp)),
    ("median", 1, |g| g.over_axes(FLOAT, DynArray::median)),
    ("quantile", 1, routines::quantile),
    ("fft", 4, routines::transform),
    ("convolve signals", 3, routines::convolution),
    ("einsum", 2, routines::chain_of_products),
    ("lu", 2, routines::lu),
    ("qr", 2, routines::qr),
    ("cholesky", 2, routines::cholesky),
    ("solve", 2, routines::solve),
    ("solve_triangular", 2, routines::solve_triangular),
    ("solve_tridiagonal", 2, routines::solve_tridiagonal),
    ("eigh", 2, routines::eigh),
    ("eigvals", 2, routines::eigvals),
    ("svd", 2, routines::svd),
    ("float reduce", 3, |g| combiners::custom(g, false)),
    ("float scan", 3, |g| combiners::custom(g, true)),
    ("long loop", 2, loops::long),
    ("unbounded loop", 3, loops::unbounded),
    ("kernel with a rule", 2, rules::kernel),
];

/// What takes the place of a recipe in these programs.
pub(super) fn adapted(name: &str, recipe: Recipe) -> Recipe {
    match name {
        _ if LEFT_OUT.contains(&name) => |_| None,
        "histogram" => combiners::histogram,
        _ => domains::GUARDED.iter().find(|(own, _)| *own == name).map_or(recipe, |&(_, guarded)| guarded),
    }
}

/// Floats never tie, since a tie of three can hide a kink from both sides. Integers are small.
pub(super) fn tamed(flavour: Flavour, dtype: DType) -> Flavour {
    match flavour {
        Flavour::Factors => flavour,
        _ if dtype.is_inexact() => Flavour::Smooth,
        Flavour::Whole(least, most) if dtype.is_unsigned() => Flavour::Whole(least.max(0), most.max(0)),
        Flavour::Whole(..) => flavour,
        _ => Flavour::Whole(if dtype.is_signed() { -4 } else { 0 }, 9),
    }
}

/// The array, or if it has integers then small ones.
pub(super) fn with_small_integers(array: DynArray) -> DynArray {
    match array.dtype() {
        Ok(dtype) if dtype.is_integer() && dtype.bytes() > 1 => {
            array % Scalar::from_int(dtype, INTEGER_PERIOD)
        }
        _ => array,
    }
}

/// Whether it passes its checks, and has only finite floats of moderate size. One that meets a fault is kept, so that
/// the case fails.
pub(super) fn is_moderate(array: &DynArray) -> bool {
    let widened = match array.dtype() {
        Ok(dtype) if dtype.is_half() => array.cast_to(DType::F32),
        _ => array.clone(),
    };
    let elements = guarded(|| stored_elements(&Target::named("reference")?.eval(widened)?));
    let is_small =
        |element: &Scalar| !element.dtype().is_float() || element.to_float().abs() <= MAX_MAGNITUDE;
    elements
        .map_or_else(|error| error.kind() == ErrorKind::Internal, |elements| elements.iter().all(is_small))
}

/// A number of an array's type.
fn number(like: &DynArray, value: f64) -> Scalar {
    Scalar::from_float(like.dtype().unwrap_or(DType::F32), value)
}

/// `z / (1 + |z|²)`, which is smooth. Its magnitude is at most a half, and its slope at most 1.
pub(super) fn squashed(z: &DynArray) -> DynArray {
    let square = z.norm_sqr();
    z.scale((&square + number(&square, 1.0)).recip())
}

/// The side that is not taken has no finite derivative, and must not spoil the other's.
fn untaken_side(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(FLOAT);
    let partial = g.pick(&[DynArray::sqrt, DynArray::log, DynArray::rsqrt]);
    Some(cond(a.gt(number(&a, 0.25)), partial(&a), &a.array))
}

/// A rule that divides the product by each factor fails here.
fn product_with_zeros(g: &mut Generator) -> Option<DynArray> {
    let (a, axis) = g.along(INEXACT);
    let period = g.pick(&[2, 5, 9]);
    let is_zero = g.indices(&a.shape, period, true).cast::<i32>().eq(0);
    let factors = cond(is_zero, number(&a, 0.0), squashed(&a) + number(&a, 1.0));
    Some(if g.one_in(2) { factors.cumprod(axis) } else { factors.product(axis) })
}

fn masked_sum(g: &mut Generator) -> Option<DynArray> {
    let (a, _) = (g.depth == 0).then(|| g.along(ARITHMETIC))?;
    let kept = a.filter(&g.mask(&a.shape).broadcast_to(a.sizes().ok()?));
    Some((&kept * &kept).sum(0))
}

/// Its seed is an array, so each lane of a batch may have its own. A gamma variate takes a loop.
fn seeded_random(g: &mut Generator) -> Option<DynArray> {
    let (a, stream) = (g.of(INEXACT), g.like(&[], DType::I32).typed::<i32>());
    let sizes = a.sizes().ok()?;
    let draw = |g: &mut Generator, seed: Array<i32>| {
        let random = Random::from_seed::<i32>(seed).stream::<i32>(stream);
        let drawn = match g.below(3) {
            0 => random.uniform::<f32>(sizes),
            1 => random.normal::<f32>(sizes),
            _ => random.gamma::<f32>(sizes, 2.5),
        };
        drawn.cast_to(a.dtype) * &a.array
    };
    if g.depth == 0 && a.len() > 0 {
        return Some(g.steered((Steered::Random, 1000, &[]), draw));
    }
    let seed = g.like(&[], DType::I32).typed();
    Some(draw(g, seed))
}
