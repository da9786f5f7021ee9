//! Derivatives that the user gives. Each is the true one, so finite differences can judge it.

use fusewire::{DType, DynArray, Edge, Extent, custom_jvp, custom_vjp, parallel_for_each, stop_gradient};

use super::squashed;
use crate::generate::values::with_type;
use crate::generate::{FLOAT, Generator, INEXACT};

type Pair = (DynArray, DynArray);

/// Two operands of one shape, of which the first is small.
fn operands(g: &mut Generator) -> Pair {
    let a = g.of(INEXACT);
    (squashed(&a), g.like(&a.shape, a.dtype) - &a.array)
}

fn scaled_exp((a, b): &Pair) -> DynArray {
    a.exp() * b
}

pub(super) fn forward(g: &mut Generator) -> Option<DynArray> {
    let rule = |(a, _): &Pair, result: &DynArray, (da, db): &Pair| result * da + a.exp() * db;
    Some(custom_jvp(operands(g), scaled_exp, rule))
}

pub(super) fn reverse(g: &mut Generator) -> Option<DynArray> {
    let rule =
        |(a, _): &Pair, result: &DynArray, cotangent: &DynArray| (result * cotangent, a.exp() * cotangent);
    Some(custom_vjp(operands(g), scaled_exp, rule))
}

/// Each element times the next, the last wrapping around.
fn times_next(row: &DynArray) -> DynArray {
    let Ok(dtype) = row.dtype() else { return row.clone() };
    with_type!(dtype, T => parallel_for_each(Extent::new([row.size(0)]), |item| {
        let ([own], output) = (item.global(), item.output::<T>([row.size(0)]));
        let product = row.gather(&own, Edge::Wrap) * row.gather(&own + 1, Edge::Wrap);
        output.store(&own, product.typed::<T>());
        output
    }).to_dyn(); F16 fusewire::f16, BF16 fusewire::bf16, F32 f32, F64 f64)
}

pub(super) fn kernel(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(FLOAT);
    let row = (a.len() > 0).then(|| a.reshape([a.len()]))?;
    let moved = |a: &DynArray, step: isize| a.shift([step], Edge::Wrap);
    Some(match g.one_in(2) {
        true => custom_jvp(row, times_next, move |row, _, tangent| {
            tangent * moved(row, 1) + row * moved(tangent, 1)
        }),
        false => custom_vjp(row, times_next, move |row, _, cotangent| {
            cotangent * moved(row, 1) + moved(&(cotangent * row), -1)
        }),
    })
}

pub(super) fn surrogate(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(INEXACT);
    let small = squashed(&a);
    Some(stop_gradient(small.expm1()).with_derivative_of(small.exp()))
}

/// Its value comes by way of its bits, which is an error unless the derivative stops there.
pub(super) fn stopped(g: &mut Generator) -> Option<DynArray> {
    let (a, bits) = (g.of(FLOAT), [DType::U16, DType::I32, DType::I64]);
    let bits = bits
        .into_iter()
        .find(|bits| bits.bytes() == a.dtype.bytes() && g.capabilities.types.contains(bits))?;
    Some(stop_gradient(a.bitcast_to(bits).bitcast_to(a.dtype)) + (&a.array - stop_gradient(&a.array)))
}
