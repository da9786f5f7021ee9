//! Scalar operations on intervals.
//!
//! An operation is tried at a few samples of each operand, with the reference's own arithmetic. The samples are
//! every value if there are few. Otherwise they are the ends, and 0 and ±1, between which most operations are
//! monotonic; `between_samples` deals with the others.

use fusewire::ir::{Maths, Op, Rounding};
use fusewire::{DType, Scalar};
use fusewire_reference::{apply as exactly, rank};
use smallvec::SmallVec;

use super::interval::{Format, Interval};

/// An operand with no more numbers than this is tried at each.
const FEW: u64 = 3;

/// The reference's `f64` maths functions are within this many ULP of the truth.
const REFERENCE_ULPS: f64 = 2.0;

pub(super) fn apply(rounding: Rounding, op: Op, args: &[Interval]) -> Interval {
    let (a, b) = (args[0], args[args.len() - 1]);
    match op {
        Op::Select if a.is_single() => args[if a.any_value().is_true() { 1 } else { 2 }],
        Op::Select => args[1].or(args[2]),
        // NaN's sign and payload are unspecified.
        Op::Bitcast(to) if a.nan => Interval::anything(to),
        Op::Bitcast(to) if a.numbers() > FEW => reinterpreted(a, to),
        Op::MulAdd => {
            let product = apply(rounding, Op::Mul, &args[..2]);
            apply(rounding, Op::Add, &[product.before_rounding(), args[2]])
        }
        _ if !a.dtype.is_float() && a.is_single() && b.is_single() => {
            exactly(op, &[a.any_value(), b.any_value()][..args.len()]).into()
        }
        Op::Add | Op::Sub if rounding.contracts => {
            sample(rounding, op, a.before_rounding(), b.before_rounding())
        }
        _ => sample(rounding, op, a, b),
    }
}

/// While the sign bit stays the same and no NaN comes between, the order of bits is that of the values, or its reverse.
fn reinterpreted(x: Interval, to: DType) -> Interval {
    let [low, high] = x.ends().expect("it holds numbers").map(|end| Scalar::from_bits(to, end.bits()));
    let (between, keeps_sign) =
        (Interval::between(low, high), (low.bits() ^ high.bits()) >> (to.bits() - 1) == 0);
    if keeps_sign && !between.nan { between } else { Interval::anything(to) }
}

fn sample(rounding: Rounding, op: Op, a: Interval, b: Interval) -> Interval {
    let flushes = rounding.flushes_subnormals && !matches!(op, Op::Neg | Op::Abs | Op::Bitcast(_));
    let exhaustive = a.numbers() <= FEW && b.numbers() <= FEW;
    let mut found: Option<Interval> = None;
    let mut take = |values: &[Scalar]| {
        let mut result = at(rounding, op, values, exhaustive);
        if flushes && result.dtype.is_float() {
            let zeros = flushed(result, result.unrounded);
            result = zeros.fold(result, |result, zero| result.or(zero.into()));
        }
        found = Some(found.map_or(result, |other| other.or(result)));
    };
    for x in samples(a, flushes) {
        match op.arity() {
            1 => take(&[x]),
            _ => samples(b, flushes).into_iter().for_each(|y| take(&[x, y])),
        }
    }
    let mut result = found.expect("an interval holds a value");
    if !exhaustive && a.numbers() > 0 && b.numbers() > 0 {
        result = between_samples(rounding, op, [a, b], result);
        result.unrounded |= matches!(op, Op::Mul) && a.dtype.is_float();
    }
    // These may be compiled to nothing, or to a change of sign.
    let passes_through = matches!(op, Op::Neg | Op::Abs | Op::Mul | Op::Div | Op::Add | Op::Sub)
        && [a, b].iter().any(|operand| leaves_alone(op, *operand));
    result.unrounded |= (a.unrounded || b.unrounded) && (passes_through || op == Op::Cast(a.dtype));
    result
}

fn leaves_alone(op: Op, operand: Interval) -> bool {
    let magnitude = operand.is_single().then(|| operand.any_value().to_float().abs());
    op.arity() == 1 || magnitude == Some(if matches!(op, Op::Mul | Op::Div) { 1.0 } else { 0.0 })
}

/// The zeros that a float's subnormals flush to. One that rounded up to the least normal float may flush too.
fn flushed(x: Interval, rounded: bool) -> impl Iterator<Item = Scalar> {
    let least = Format::of(x.dtype).least_normal;
    let tiny = move |end: f64| end != 0.0 && (end.abs() < least || (rounded && end.abs() == least));
    let ends = x.float_ends().into_iter().flatten();
    ends.filter(move |&end| tiny(end)).map(move |end| Scalar::from_float(x.dtype, 0f64.copysign(end)))
}

fn samples(x: Interval, flushes: bool) -> SmallVec<[Scalar; 8]> {
    let mut samples = SmallVec::new();
    if x.numbers() <= FEW {
        samples.extend(x.each_number());
    } else {
        let turns = [-1.0, -0.0, 0.0, 1.0].map(|turn| Scalar::from_float(x.dtype, turn));
        samples.extend(x.ends().into_iter().flatten());
        samples.extend(turns.into_iter().filter(|&turn| x.contains(turn)));
    }
    if x.nan {
        samples.push(Scalar::from_float(x.dtype, f64::NAN));
    }
    if flushes && x.dtype.is_float() {
        samples.extend(flushed(x, false));
    }
    samples
}

/// What a device may give for some plain values.
fn at(rounding: Rounding, op: Op, values: &[Scalar], exhaustive: bool) -> Interval {
    let (dtype, mut result) = (values[0].dtype(), Interval::from(exactly(op, values)));
    let ulps = match op {
        _ if !dtype.is_float() || result.nan => return result,
        Op::Maths(function) => function.allowed_ulps().into(),
        Op::Div => f64::from(rounding.divide_half_ulps) / 2.0,
        Op::Sqrt => f64::from(rounding.sqrt_half_ulps) / 2.0,
        Op::Mul => {
            result.unrounded = !is_exact_product(values[0].to_float(), values[1].to_float(), result);
            return result;
        }
        Op::Cast(DType::F32) => {
            result.unrounded = result.any_value().to_float().abs() == f64::from(f32::MIN_POSITIVE);
            return result;
        }
        _ => return result,
    };
    if ulps == 0.0 {
        return result;
    }
    let wide: SmallVec<[Scalar; 2]> = values.iter().map(|value| value.cast(DType::F64)).collect();
    let truth = exactly(op, &wide).to_float();
    // C's special values are exact. Next to a sample, though, a result may pass 1.
    let ones = matches!(op, Op::Maths(function) if function != Maths::Atan2) && exhaustive;
    let special = |value: f64| value == 0.0 || value.is_infinite() || (ones && value.abs() == 1.0);
    // C lists no special value for an exponent of 1 or -1.
    let ordinary_exponent = op == Op::Maths(Maths::Pow) && wide[1].to_float().abs() == 1.0;
    let deciding = if ordinary_exponent { &wide[..1] } else { &wide[..] };
    if special(truth) && deciding.iter().any(|value| special(value.to_float())) {
        return result;
    }
    // Past a power of two, between the samples, the unit doubles.
    let ulps = if exhaustive { ulps } else { 2.0 * ulps };
    let mut result = result.or(within(dtype, truth, ulps));
    result.unrounded = op == Op::Div;
    result
}

fn is_exact_product(a: f64, b: f64, product: Interval) -> bool {
    let rounded = product.any_value().to_float();
    let special = |value: f64| value == 0.0 || value.is_infinite();
    // Too near to zero, the residual itself underflows.
    special(a) || special(b) || (rounded.abs() > 1e-280 && libm::fma(a, b, -rounded) == 0.0)
}

/// The floats with the sign of `truth` that are within `ulps` of it.
fn within(dtype: DType, truth: f64, ulps: f64) -> Interval {
    let (format, size) = (Format::of(dtype), truth.abs().min(f64::MAX));
    let margin = format.ulp(size) * (ulps + if dtype == DType::F64 { REFERENCE_ULPS } else { 1e-6 });
    let (mut low, mut high) = ((size - margin).max(0.0), size + margin);
    if dtype == DType::F32 && high < format.greatest {
        let inwards = |end: f64, outside: fn(&f64, &f64) -> bool, step: fn(f32) -> f32| {
            f64::from(if outside(&f64::from(end as f32), &end) { step(end as f32) } else { end as f32 })
        };
        (low, high) = (inwards(low, f64::lt, f32::next_up), inwards(high, f64::gt, f32::next_down));
    }
    Interval::floats(dtype, low.copysign(truth), high.copysign(truth))
}

/// Widens what the samples gave to what the values between them may give.
fn between_samples(rounding: Rounding, op: Op, [a, b]: [Interval; 2], sampled: Interval) -> Interval {
    let anything = Interval::anything(sampled.dtype);
    let [x, y] = [a, b].map(|operand| operand.ends().expect("it holds numbers"));
    if matches!(op, Op::Eq | Op::Ne) {
        return if rank(x[0]) <= rank(y[1]) && rank(y[0]) <= rank(x[1]) { anything } else { sampled };
    }
    if !a.dtype.is_float() {
        return between_integers(op, x.map(Scalar::to_int), y.map(Scalar::to_int), sampled)
            .unwrap_or(anything);
    }
    let ([low, high], [least, most]) = (x.map(Scalar::to_float), y.map(Scalar::to_float));
    let turns = |slope: fn(f64) -> f64| high - low > 1.0 || slope(low) * slope(high) <= 0.0;
    match op {
        Op::Maths(function @ (Maths::Sin | Maths::Cos)) => {
            let peak = |height| within(a.dtype, height, 2.0 * f64::from(function.allowed_ulps()));
            match function {
                _ if high - low > 1.0 => sampled.or(peak(-1.0)).or(peak(1.0)),
                Maths::Sin if turns(f64::cos) => sampled.or(peak(low.sin().signum())),
                Maths::Cos if turns(f64::sin) => sampled.or(peak(low.cos().signum())),
                _ => sampled,
            }
        }
        Op::Maths(Maths::Tan) if turns(f64::cos) => anything,
        Op::Maths(Maths::Pow) if low.is_sign_negative() && b.numbers() > FEW => anything,
        Op::FloorDiv | Op::FloorMod | Op::Rem => {
            let tiny = Format::of(a.dtype).least_normal;
            if !(low - high + least - most).is_finite() || (least < tiny && most > -tiny) {
                return anything;
            }
            // Large quotients are rounded, and then are not quite monotonic.
            let small = |quotient: Interval| quotient.float_ends().is_some_and(|[a, b]| b.max(-a) < 1e6);
            if op == Op::FloorDiv {
                return if small(sampled) { sampled } else { anything };
            }
            let operands =
                if op == Op::Rem { [a, b].map(|x| apply(rounding, Op::Abs, &[x])) } else { [a, b] };
            let (quotient, limit) = (apply(rounding, Op::FloorDiv, &operands), most.max(-least));
            match small(quotient) && quotient.float_ends().is_some_and(|[a, b]| a == b) {
                true => sampled,
                false => sampled.or(Interval::floats(a.dtype, -limit, limit)),
            }
        }
        _ => sampled,
    }
}

/// `None` if the result may wrap, or is too irregular to bound.
fn between_integers(op: Op, x: [i128; 2], y: [i128; 2], sampled: Interval) -> Option<Interval> {
    let dtype = sampled.dtype;
    let range = |low, high| Interval::between(Scalar::from_int(dtype, low), Scalar::from_int(dtype, high));
    // Where a mask treats alike all the bits that vary, it only adds a constant or gives one.
    let is_uniform = |[low, high]: [i128; 2], [mask, last]: [i128; 2]| {
        let varying = u128::MAX.checked_shr((low ^ high).leading_zeros()).unwrap_or(0) as i128;
        mask == last && varying >= 0 && [0, varying].contains(&(mask & varying))
    };
    let unwrapped: fn(i128, i128) -> Option<i128> = match op {
        Op::Lt | Op::Le | Op::Min | Op::Max | Op::Not | Op::Shr => return Some(sampled),
        Op::Cast(to) if !to.is_integer() => return Some(sampled),
        Op::And | Op::Or if is_uniform(x, y) || is_uniform(y, x) => return Some(sampled),
        Op::And if y[0] >= 0 => return Some(range(0, y[1])),
        Op::And if x[0] >= 0 => return Some(range(0, x[1])),
        Op::FloorMod if y[0] >= 0 => return Some(range(0, (y[1] - 1).max(0))),
        Op::Rem if y[0] >= 0 => return Some(range(x[0].max(1 - y[1]).min(0), (y[1] - 1).max(0))),
        Op::Cast(_) => |a, _| Some(a),
        Op::Neg => |a, _| Some(-a),
        Op::Abs => |a, _| Some(a.abs()),
        Op::Div | Op::FloorDiv => |a, _| Some(a.abs()),
        Op::Add => i128::checked_add,
        Op::Sub => i128::checked_sub,
        Op::Mul => i128::checked_mul,
        Op::Shl if y[0] == y[1] && (0..32).contains(&y[0]) => |a, count| Some(a << count),
        _ => return None,
    };
    let fits = |a, b| unwrapped(a, b).is_some_and(|value| Scalar::from_int(dtype, value).to_int() == value);
    x.iter().all(|&a| y.iter().all(|&b| fits(a, b))).then_some(sampled)
}
