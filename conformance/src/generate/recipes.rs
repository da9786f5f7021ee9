//! Every operation that programs are made of. To add one, add a line: its name, its weight and its recipe.

use fusewire::{DynArray, Scalar, cond};

use super::{
    ANY, ARITHMETIC, BITS, BOOL, FLOAT, Generator, INEXACT, INTEGER, NUMBER, collective, composite, erased,
    kernels, library, loops, updates, views,
};

/// Applies an operation to operands from the generator. `None`, or an ill-formed result, is tried again.
pub(super) type Recipe = fn(&mut Generator) -> Option<DynArray>;

/// Those that scalar code may use too.
pub(super) const ELEMENT_RECIPES: &[(&str, usize, Recipe)] = &[
    ("neg", 3, |g| g.unary(ARITHMETIC, |a| -a)),
    ("abs", 3, |g| g.unary(ARITHMETIC, DynArray::abs)),
    ("not", 3, |g| g.unary(BITS, |a| !a)),
    ("sqrt", 3, |g| g.unary(INEXACT, DynArray::sqrt)),
    ("floor", 2, |g| g.unary(FLOAT, DynArray::floor)),
    ("ceil", 2, |g| g.unary(FLOAT, DynArray::ceil)),
    ("trunc", 2, |g| g.unary(FLOAT, DynArray::trunc)),
    ("round", 2, |g| g.unary(INEXACT, DynArray::round)),
    ("add", 12, |g| g.binary(ARITHMETIC, |a, b| a + b)),
    ("sub", 8, |g| g.binary(ARITHMETIC, |a, b| a - b)),
    ("mul", 10, |g| g.binary(ARITHMETIC, |a, b| a * b)),
    ("div", 6, |g| g.binary(ARITHMETIC, |a, b| a / b)),
    ("rem", 4, |g| g.binary(NUMBER, |a, b| a % b)),
    ("floor_div", 4, |g| g.binary(NUMBER, DynArray::floor_div)),
    ("floor_mod", 4, |g| g.binary(NUMBER, DynArray::floor_mod)),
    ("minimum", 4, |g| g.binary(NUMBER, DynArray::minimum)),
    ("maximum", 4, |g| g.binary(NUMBER, DynArray::maximum)),
    ("and", 3, |g| g.binary(BITS, |a, b| a & b)),
    ("or", 3, |g| g.binary(BITS, |a, b| a | b)),
    ("xor", 3, |g| g.binary(BITS, |a, b| a ^ b)),
    ("shl", 3, |g| shift_bits(g, |a, b| a << b)),
    ("shr", 3, |g| shift_bits(g, |a, b| a >> b)),
    ("eq", 2, |g| g.binary(ANY, |a, b| a.eq(b).to_dyn())),
    ("ne", 2, |g| g.binary(ANY, |a, b| a.ne(b).to_dyn())),
    ("lt", 2, |g| g.binary(NUMBER, |a, b| a.lt(b).to_dyn())),
    ("le", 2, |g| g.binary(NUMBER, |a, b| a.le(b).to_dyn())),
    ("gt", 2, |g| g.binary(NUMBER, |a, b| a.gt(b).to_dyn())),
    ("ge", 2, |g| g.binary(NUMBER, |a, b| a.ge(b).to_dyn())),
    ("clamp", 2, |g| ternary(g, NUMBER, |a, low, high| a.clamp(low, high))),
    ("cond", 8, choose),
    ("cast", 12, |g| Some(g.of(ANY).cast_to(g.dtype(ANY)))),
    ("bitcast", 3, bitcast),
    ("exp", 1, |g| g.unary(INEXACT, DynArray::exp)),
    ("exp2", 1, |g| g.unary(INEXACT, DynArray::exp2)),
    ("expm1", 1, |g| g.unary(INEXACT, DynArray::expm1)),
    ("log", 1, |g| g.unary(INEXACT, DynArray::log)),
    ("log2", 1, |g| g.unary(INEXACT, DynArray::log2)),
    ("log10", 1, |g| g.unary(INEXACT, DynArray::log10)),
    ("log1p", 1, |g| g.unary(INEXACT, DynArray::log1p)),
    ("sin", 1, |g| g.unary(INEXACT, DynArray::sin)),
    ("cos", 1, |g| g.unary(INEXACT, DynArray::cos)),
    ("tan", 1, |g| g.unary(INEXACT, DynArray::tan)),
    ("asin", 1, |g| g.unary(INEXACT, DynArray::asin)),
    ("acos", 1, |g| g.unary(INEXACT, DynArray::acos)),
    ("atan", 1, |g| g.unary(INEXACT, DynArray::atan)),
    ("sinh", 1, |g| g.unary(INEXACT, DynArray::sinh)),
    ("cosh", 1, |g| g.unary(INEXACT, DynArray::cosh)),
    ("tanh", 1, |g| g.unary(INEXACT, DynArray::tanh)),
    ("asinh", 1, |g| g.unary(INEXACT, DynArray::asinh)),
    ("acosh", 1, |g| g.unary(INEXACT, DynArray::acosh)),
    ("atanh", 1, |g| g.unary(INEXACT, DynArray::atanh)),
    ("erf", 1, |g| g.unary(FLOAT, DynArray::erf)),
    ("pow", 3, |g| g.binary(INEXACT, DynArray::pow)),
    ("atan2", 2, |g| g.binary(FLOAT, DynArray::atan2)),
    ("mul_add", 3, |g| ternary(g, ARITHMETIC, DynArray::mul_add)),
    ("lerp", 1, |g| ternary(g, INEXACT, DynArray::lerp)),
    ("select", 1, |g| ternary(g, NUMBER, |x, a, b| fusewire::select(x, a, b))),
    ("powi", 1, |g| Some(g.of(ARITHMETIC).powi(g.within(-3..=7) as i32))),
    ("recip", 1, |g| g.unary(INEXACT, DynArray::recip)),
    ("rsqrt", 1, |g| g.unary(INEXACT, DynArray::rsqrt)),
    ("fraction", 1, |g| g.unary(FLOAT, DynArray::fraction)),
    ("is_nan", 1, |g| g.unary(INEXACT, |a| a.is_nan().to_dyn())),
    ("gather", 14, views::gather),
    ("for_each", 5, |g| loops::each(g, false)),
    ("while_each", 5, |g| loops::each(g, true)),
];

/// Those that need whole arrays.
pub(super) const ARRAY_RECIPES: &[(&str, usize, Recipe)] = &[
    ("positions", 4, views::positions),
    ("slice", 5, views::slice),
    ("section", 5, views::section),
    ("reshape", 7, views::reshape),
    ("broadcast_to", 4, views::broadcast),
    ("insert_axis", 2, |g| g.over_axis(ANY, DynArray::insert_axis)),
    ("permute", 7, views::permute),
    ("shift", 12, views::shift),
    ("window", 3, updates::window),
    ("update", 7, updates::update),
    ("put", 2, updates::put),
    ("fill_in_a_loop", 2, updates::fill_in_a_loop),
    ("transpose", 2, |g| g.unary(ANY, DynArray::transpose)),
    ("reverse", 3, |g| g.over_axes(ANY, DynArray::reverse)),
    ("index_axis", 2, |g| g.over_axis(ANY, |a, axis| a.index_axis(axis, a.size(axis) / 2))),
    ("pad", 3, library::pad),
    ("replicate", 2, |g| library::lengthen(g, DynArray::replicate)),
    ("stretch", 2, |g| library::lengthen(g, DynArray::stretch)),
    ("concatenate", 3, |g| library::join(g, false)),
    ("stack", 2, |g| library::join(g, true)),
    ("take", 2, library::take),
    ("pad_reflected", 1, library::pad_reflected),
    ("sliding_windows", 1, library::sliding_windows),
    ("order_statistics", 2, |g| library::ranked(g, |a, ranks, axis| a.order_statistics(ranks, axis))),
    ("partition", 1, |g| library::ranked(g, DynArray::partition)),
    ("smallest", 1, library::smallest),
    ("gradient", 1, library::gradient),
    ("gcd", 1, |g| g.binary(INTEGER, DynArray::gcd)),
    ("count_ones", 1, |g| g.unary(INTEGER, |a| a.count_ones().to_dyn())),
    ("matmul", 4, |g| library::product(g, DynArray::matmul, |inner, width| vec![inner, width])),
    ("inner", 1, |g| library::product(g, DynArray::inner, |inner, width| vec![width, inner])),
    ("outer", 1, |g| library::product(g, DynArray::outer, |_, width| vec![width])),
    ("dot", 1, |g| library::product(g, DynArray::dot, |inner, _| vec![inner])),
    ("cross", 1, |g| library::product(g, |a, b| a.slice(-1, ..3).cross(b), |_, _| vec![3])),
    ("normalize", 1, |g| g.unary(INEXACT, DynArray::normalize)),
    ("convolve", 2, library::convolve),
    ("factor", 1, library::factor),
    ("random", 1, library::random),
    ("mean", 1, |g| g.over_axes(INEXACT, DynArray::mean)),
    ("variance", 1, |g| g.over_axes(INEXACT, DynArray::variance)),
    ("sum", 8, |g| g.over_axes(ARITHMETIC, DynArray::sum)),
    ("product", 2, |g| collective::product(g, false)),
    ("min", 2, |g| g.over_axes(NUMBER, DynArray::min)),
    ("max", 2, |g| g.over_axes(NUMBER, DynArray::max)),
    ("all", 1, |g| g.over_axes(BOOL, |a, axes| a.typed::<bool>().all(axes).to_dyn())),
    ("any", 1, |g| g.over_axes(BOOL, |a, axes| a.typed::<bool>().any(axes).to_dyn())),
    ("argmin", 2, |g| g.over_axes(NUMBER, |a, axes| a.argmin(axes).to_dyn())),
    ("argmax", 2, |g| g.over_axes(NUMBER, |a, axes| a.argmax(axes).to_dyn())),
    ("subtract_total", 3, collective::against_total),
    ("reduce", 6, |g| collective::custom(g, false)),
    ("cumsum", 5, |g| g.over_axis(ARITHMETIC, DynArray::cumsum)),
    ("cumprod", 1, |g| collective::product(g, true)),
    ("scan", 6, |g| collective::custom(g, true)),
    ("scatter", 3, |g| collective::scatter(g, ANY, DynArray::scatter)),
    ("scatter_add", 3, |g| collective::scatter(g, ARITHMETIC, DynArray::scatter_add)),
    ("histogram", 4, collective::histogram),
    ("bincount", 1, collective::bincount),
    ("sort", 3, |g| g.over_axis(ANY, DynArray::sort)),
    ("argsort", 3, |g| g.over_axis(ANY, |a, axis| a.argsort(axis).to_dyn())),
    ("sort_by_key", 2, collective::sort_by_key),
    ("filter", 3, collective::filter),
    ("repeat", 3, |g| loops::whole(g, false)),
    ("repeat_while", 3, |g| loops::whole(g, true)),
    ("parallel_for_each", 7, kernels::kernel),
    ("index", 2, composite::index),
    ("assign", 2, composite::assign),
    ("assign_where", 1, composite::assign_where),
    ("scatter_rows", 1, composite::scatter_rows),
    ("sum_keepdims", 1, |g| g.over_axes(ARITHMETIC, DynArray::sum_keepdims)),
    ("unique", 1, composite::unique),
    ("nonzero", 1, composite::nonzero),
    ("isin", 1, composite::isin),
    ("apply", 1, composite::apply),
    ("branch", 2, loops::either),
    ("for_each_in", 1, composite::for_each_in),
];

fn ternary(
    g: &mut Generator,
    class: super::Class,
    operation: fn(&DynArray, DynArray, DynArray) -> DynArray,
) -> Option<DynArray> {
    let first = g.of(class);
    Some(operation(&first, g.like(&first.shape, first.dtype), g.like(&first.shape, first.dtype)))
}

fn choose(g: &mut Generator) -> Option<DynArray> {
    let (a, compared) = (g.of(ANY), g.dtype(NUMBER));
    let mask = match g.one_in(2) {
        true => g.like(&a.shape, compared).lt(g.like(&a.shape, compared)),
        false => g.mask(&a.shape),
    };
    let b = g.like(&a.shape, a.dtype);
    Some(if g.one_in(2) { cond(mask, a.array, b) } else { cond(mask, b, a.array) })
}

/// Most counts are near the range in which they do something.
fn shift_bits(g: &mut Generator, operation: fn(&DynArray, DynArray) -> DynArray) -> Option<DynArray> {
    let a = g.of(INTEGER);
    let count = g.like(&a.shape, a.dtype);
    let limit = Scalar::from_int(a.dtype, i128::from(a.dtype.bits()) + 2);
    Some(operation(&a, if g.one_in(3) { count } else { count % limit }))
}

fn bitcast(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(NUMBER);
    let halves = erased::types(&g.capabilities.types).filter(|_| g.case.erased);
    let offered = g.capabilities.types.iter().copied().chain(halves);
    let options: Vec<_> = offered.filter(|&to| NUMBER(to) && to.bytes() == a.dtype.bytes()).collect();
    Some(a.bitcast_to(g.pick(&options)))
}
