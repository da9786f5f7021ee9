//! Each operation against values that NumPy computed, so that `reference` itself has an oracle.

use fusewire::prelude::*;
use fusewire::{DType, DynArray, Scalar};

/// A type's name in NumPy, a shape, and elements.
type Text = (String, Vec<usize>, String);

fn parse((dtype, shape, elements): &Text) -> DynArray {
    macro_rules! by_name {
        ($($name:literal $rust:ty),+) => {
            match dtype.as_str() {
                $($name => {
                    let elements = elements.split_whitespace().map(|element| element.parse::<$rust>().unwrap());
                    Array::from_vec(elements.collect(), shape).unwrap().to_dyn()
                })+
                other => panic!("{other} is no element type"),
            }
        };
    }
    by_name!("bool" bool, "int8" i8, "int16" i16, "int32" i32, "int64" i64, "uint8" u8, "uint16" u16,
        "uint32" u32, "uint64" u64, "float32" f32, "float64" f64)
}

fn apply(name: &str, inputs: &[DynArray]) -> DynArray {
    let [a, b, c] = [0, 1, 2].map(|position| &inputs[position.min(inputs.len() - 1)]);
    let number = |value, like: &DynArray| Scalar::from_int(like.dtype().unwrap(), value);
    let (name, edge) = match name.rsplit_once('_') {
        Some((name, "clamp")) => (name, Edge::Clamp),
        Some((name, "wrap")) => (name, Edge::Wrap),
        Some((name, "mirror")) => (name, Edge::Mirror),
        Some((name, "constant")) => (name, Edge::Constant(number(0, a))),
        _ => (name, Edge::Error),
    };
    macro_rules! methods {
        ($arguments:tt: $($method:ident)+) => {
            $(if name == stringify!($method) {
                return a.$method$arguments.to_dyn();
            })+
        };
    }
    methods!((): abs sqrt floor ceil trunc round recip rsqrt fraction is_nan exp exp2 expm1 log log2 log10 log1p);
    methods!((): sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf normalize transpose);
    methods!((b): floor_div floor_mod eq ne lt le gt ge minimum maximum pow atan2 matmul inner outer dot cross);
    methods!((b, c): mul_add clamp lerp scatter scatter_add);
    methods!((1): product min max argmin argmax variance);
    methods!(([0, 2]): sum mean reverse);
    match name {
        "add" => a + b,
        "sub" => a - b,
        "mul" => a * b,
        "div" => a / b,
        "rem" => a % b,
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        "shl" => a << b,
        "shr" => a >> b,
        "neg" => -a,
        "not" => !a,
        "powi" => a.powi(3),
        "select" => select(a, b, c),
        "cond" => cond(a.typed(), b, c),
        "cast" => a.cast_to(b.dtype().unwrap()),
        "bitcast" => a.bitcast::<u32>().to_dyn(),
        "pad" => a.pad([0, 4, 2], [1, 0, 7], edge),
        "shift" => a.shift([1, -2, 13], edge),
        "gather" => a.gather(&inputs[1..], edge),
        "slice" => a.slice(1, 1..).slice(-1, -4..-1),
        "section" => a.section(2, 4, 3, -2),
        "rotate" => a.rotate([1, -1, 7]),
        "expand" => a.expand([1, 0, 1], [0, 4, 1]),
        "replicate" => a.replicate([2, 1, 3]),
        "stretch" => a.stretch([2, 1, 3]),
        "insert_axis" => a.insert_axis(2),
        "index_axis" => a.index_axis(1, 2),
        "permute" => a.permute([1, 2, 0]),
        "reshape" => a.transpose().reshape([6, 5]),
        "broadcast_to" => a.slice(1, ..1).broadcast_to([2, 2, 4, 5]),
        "concatenate" => concatenate([a, &a.slice(1, ..0), &-a.slice(1, 1..)], 1),
        "stack" => stack([a, &-a, a], -2),
        "positions" => Array::<i32>::positions(a.shape().unwrap(), 1).to_dyn(),
        "take" => a.take(1, b, edge),
        "filter" => a.filter(&b.typed()),
        "cumsum" => a.cumsum(-1),
        "cumprod" => a.cumprod(0),
        "sort" => a.sort(0),
        "argsort" => a.argsort(-1).to_dyn(),
        "sort_by_key" => sort_by_key(a, b, 0),
        "argmax_all" => a.argmax(..).to_dyn(),
        "all" => a.typed::<bool>().all(0).to_dyn(),
        "any" => a.typed::<bool>().any(0).to_dyn(),
        "bincount" => a.bincount(8).to_dyn(),
        "histogram" => histogram([6], a, b, number(1, b), |x, y| x.maximum(y)),
        "convolve" => a.convolve(b, Edge::Constant(number(0, a))),
        "correlate" => a.correlate(b, edge),
        other => panic!("there is no operation {other}"),
    }
}

/// Integers in the order of the elements, one apart for neighbouring floats. NaN is `None`.
fn ordinals(array: &DynArray, signed_zeros: bool) -> Vec<Option<i128>> {
    let float = |negative: bool, magnitude: i128| {
        if negative { -magnitude - i128::from(signed_zeros) } else { magnitude }
    };
    macro_rules! floats {
        ($rust:ty) => {{
            let elements = array.typed::<$rust>().to_vec().unwrap().into_iter();
            elements
                .map(|x| (!x.is_nan()).then(|| float(x.is_sign_negative(), x.abs().to_bits().into())))
                .collect()
        }};
    }
    match array.dtype().unwrap() {
        DType::F32 => floats!(f32),
        DType::F64 => floats!(f64),
        _ => array.cast::<i64>().to_vec().unwrap().into_iter().map(|x| Some(x.into())).collect(),
    }
}

#[test]
fn operations_give_what_numpy_gives() {
    // The sign of a sum that is zero depends on the order, which is not specified.
    let sums =
        ["sum", "cumsum", "mean", "scatter_add", "matmul", "inner", "dot", "cross", "convolve", "correlate"];
    let mut failures = Vec::new();
    for line in include_str!("numpy_cases.jsonl").lines() {
        let (name, ulps, inputs, expected): (String, i128, Vec<Text>, Text) =
            serde_json::from_str(line).unwrap();
        let (result, wanted) =
            (apply(&name, &inputs.iter().map(parse).collect::<Vec<_>>()), parse(&expected));
        for target in ["reference", "multicore"] {
            let result = Target::named(target)
                .unwrap()
                .eval(&result)
                .unwrap_or_else(|error| panic!("{name}: {error}"));
            let signed_zeros = !sums.iter().any(|sum| name.starts_with(sum));
            let close = ordinals(&result, signed_zeros).into_iter().zip(ordinals(&wanted, signed_zeros)).map(
                |pair| match pair {
                    (Some(0), Some(-1)) | (Some(-1), Some(0)) => false,
                    (Some(a), Some(b)) => (a - b).abs() <= ulps,
                    (a, b) => a == b,
                },
            );
            let wrong = close.into_iter().position(|close| !close);
            if wrong.is_some() || (result.dtype(), result.shape()) != (wanted.dtype(), wanted.shape()) {
                failures.push(format!(
                    "{name} of {} on {target}: {result:?}, element {wrong:?} of {expected:?}",
                    inputs[0].0
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
