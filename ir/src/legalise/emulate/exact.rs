//! Makes a device's own floats give IEEE's bits, as a reproducible target must.
//!
//! The device does each operation, and a cheap test tells whether its result can be trusted. If not, as near the
//! subnormals, a function does it again in integers. Where sums and products need no test, one branch serves a whole
//! stretch of operations.

use super::fused::{self, Bounds};
use super::operations::{from_words, to_words};
use super::{Emulated, functions};
use crate::kernel::{Builder, Kernel, Rewriter, Subroutine, Value};
use crate::legalise::arithmetic::expand_floats;
use crate::maths::Compiler;
use crate::maths::term::{Term, build_several};
use crate::{Capabilities, DType, Op};

/// How a device's arithmetic on one type of float departs from IEEE's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flaws {
    /// It may take a subnormal for zero. The branch that mends this also keeps a compiler from joining operations.
    pub flushes_subnormals: bool,
    /// It may do so in a `MulAdd` of `f32`, even if nowhere else.
    pub flushes_in_mul_add: bool,
    /// The same in casts between `f32` and `f64`.
    pub flushes_in_casts: bool,
    /// It rounds the product in a `MulAdd`.
    pub splits_mul_add: bool,
    /// Its quotients and roots may not be the nearest.
    pub estimates: bool,
}

/// The flaws of each type of float. An emulated type has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct FloatFlaws {
    pub singles: Flaws,
    pub doubles: Flaws,
}

impl FloatFlaws {
    pub(crate) fn of(self, dtype: DType) -> Flaws {
        match dtype {
            DType::F32 => self.singles,
            DType::F64 => self.doubles,
            _ => Flaws::default(),
        }
    }
}

pub(crate) fn make_floats_exact(kernel: &Kernel, capabilities: &Capabilities) -> Kernel {
    let flaws = capabilities.flaws;
    let flawed = [DType::F32, DType::F64].into_iter().filter(|&dtype| flaws.of(dtype) != Flaws::default());
    let expanded = flawed.fold(kernel.clone(), |kernel, dtype| {
        let compiler = if flaws.of(dtype).splits_mul_add { Compiler::Emulating } else { Compiler::Faithful };
        expand_floats(&kernel, compiler, dtype)
    });
    expanded.rewrite(&mut Mender {
        flaws,
        guesses: None,
        has_own_doubles: capabilities.has_natively(DType::F64),
    })
}

struct Mender {
    flaws: FloatFlaws,
    has_own_doubles: bool,
    guesses: Option<Guesses>,
}

/// The operations of a stretch that have been left to the device.
struct Guesses {
    are_right: Value,
    bounds: Bounds,
}

/// Gives whether a result can be trusted, and that result.
type Attempt = for<'a> fn(&[Term<'a>]) -> [Term<'a>; 2];

impl Mender {
    /// Whether doubles, and casts to them and back, keep subnormals.
    fn has_sound_doubles(&self) -> bool {
        self.has_own_doubles && !self.flaws.singles.flushes_in_casts && !self.flaws.doubles.flushes_subnormals
    }
}

impl Rewriter for Mender {
    fn can_guess(&self, op: Op, dtype: DType) -> bool {
        let flaws = self.flaws.of(dtype);
        let is_flawed = match op {
            Op::MulAdd => flaws.flushes_in_mul_add,
            Op::Div | Op::Sqrt => flaws.estimates,
            _ => false,
        };
        is_flawed && !flaws.flushes_subnormals && !flaws.splits_mul_add
    }

    fn start_guessing(&mut self, b: &mut Builder) {
        self.guesses = Some(Guesses { are_right: b.constant(true), bounds: Bounds::default() });
    }

    fn stop_guessing(&mut self, _: &mut Builder) -> Value {
        self.guesses.take().expect("it has started").are_right
    }

    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        let Flaws { flushes_subnormals: flushes, splits_mul_add: splits, estimates, .. } =
            self.flaws.of(dtype);
        let can_guess = self.can_guess(op, dtype);
        let attempt: Attempt = match op {
            _ if args.iter().all(|&arg| b.as_constant(arg).is_some()) => return b.apply(op, args),
            Op::MulAdd if splits => return call(b, op, args),
            Op::MulAdd if can_guess => {
                let has_sound_doubles = self.has_sound_doubles();
                return match &mut self.guesses {
                    Some(Guesses { are_right, bounds }) => bounds.mul_add(b, args, are_right),
                    None if has_sound_doubles => {
                        build_several(b, args, |x| vec![fused::through_doubles(x)])[0]
                    }
                    None => call(b, op, args),
                };
            }
            Op::Div | Op::Sqrt if splits && (estimates || flushes) => return call(b, op, args),
            Op::Div if estimates || flushes => quotient,
            Op::Sqrt if estimates || flushes => root,
            Op::Cast(to) if to.is_float() && dtype.is_float() && to != dtype => {
                if !(self.has_own_doubles && self.flaws.singles.flushes_in_casts) {
                    return b.apply(op, args);
                }
                converted
            }
            _ if !flushes => return b.apply(op, args),
            Op::Sub => {
                let negated = self.apply(b, Op::Neg, dtype, &args[1..]);
                return self.apply(b, Op::Add, dtype, &[args[0], negated]);
            }
            Op::Add => sum,
            Op::Mul => product,
            Op::MulAdd => product_and_sum,
            Op::Eq
            | Op::Ne
            | Op::Lt
            | Op::Le
            | Op::Min
            | Op::Max
            | Op::Neg
            | Op::Abs
            | Op::Floor
            | Op::Ceil
            | Op::Cast(DType::Bool) => return build_several(b, args, |x| vec![by_bits(op, x)])[0],
            _ => return b.apply(op, args),
        };
        let tried = build_several(b, args, |operands| attempt(operands).to_vec());
        if let Some(Guesses { are_right, .. }) = self.guesses.as_mut().filter(|_| can_guess) {
            *are_right = b.apply(Op::And, &[*are_right, tried[0]]);
            return tried[1];
        }
        b.branch(tried[0], |b, is_right| vec![if is_right { tried[1] } else { call(b, op, args) }])[0]
    }
}

fn call(b: &mut Builder, op: Op, args: &[Value]) -> Value {
    let dtype = b.type_of(args[0]);
    let [single, double]: [&'static Subroutine; 2] = match op {
        Op::Add => [&functions::ADD_SINGLES, &functions::ADD],
        Op::Mul => [&functions::MULTIPLY_SINGLES, &functions::MULTIPLY],
        Op::MulAdd => [&functions::MULTIPLY_AND_ADD_SINGLES, &functions::MULTIPLY_AND_ADD],
        Op::Div => [&functions::DIVIDE_SINGLES, &functions::DIVIDE],
        Op::Sqrt => [&functions::SQUARE_ROOT_OF_SINGLE, &functions::SQUARE_ROOT],
        _ => [&functions::DOUBLE_FROM_SINGLE, &functions::SINGLE_FROM_DOUBLE],
    };
    let words: Vec<Value> = args.iter().flat_map(|&arg| to_words(b, &[arg])).collect();
    let result = b.call(if dtype == DType::F32 { single } else { double }, &words);
    from_words(b, Emulated::Nothing, &result, op.returns(dtype))[0]
}

/// Whether a float is further than so many binary places above the least normal one. That is false for NaN.
fn is_clear(x: Term, places: i64) -> Term {
    x.abs().gt(x.bits().constant((1 + places) * x.exponent_unit()).float())
}

fn is_subnormal(x: Term) -> Term {
    (x.magnitude_bits() - 1).unsigned().lt(x.exponent_unit() - 1)
}

/// A subnormal is under a quarter of the last place of a sum that is this clear.
fn sum<'a>(x: &[Term<'a>]) -> [Term<'a>; 2] {
    let sum = x[0] + x[1];
    [is_clear(sum, sum.fraction_bits() + 3), sum]
}

/// A factor that was flushed leaves 0 or NaN.
fn product<'a>(x: &[Term<'a>]) -> [Term<'a>; 2] {
    [is_clear(x[0] * x[1], 0), x[0] * x[1]]
}

/// Even a subnormal addend matters, since it may break a tie.
fn product_and_sum<'a>(x: &[Term<'a>]) -> [Term<'a>; 2] {
    let result = x[0].mul_add(x[1], x[2]);
    [is_clear(result, 0) & !(is_subnormal(x[0]) | is_subnormal(x[1]) | is_subnormal(x[2])), result]
}

fn converted<'a>(x: &[Term<'a>]) -> [Term<'a>; 2] {
    let result = x[0].cast(x[0].by_width(DType::F64, DType::F32));
    [is_clear(x[0].by_width(x[0], result), 0), result]
}

/// The distance from a float to the next one towards 0, or less.
fn gap_below(x: Term) -> Term {
    let power = ((x.magnitude_bits().max(1) - 1) & -x.exponent_unit()).float();
    power * (1.0 / x.exponent_unit() as f64)
}

/// Whether the remainders that a number leaves are all normal or 0.
fn has_exact_remainders(x: Term) -> Term {
    is_clear(x, 2 * x.fraction_bits() + 4)
}

/// One step of Newton's method nearly always gives the nearest float, and its remainder shows whether it has.
fn quotient<'a>(x: &[Term<'a>]) -> [Term<'a>; 2] {
    let (dividend, divisor, reciprocal) = (x[0], x[1], 1.0 / x[1]);
    let remainder = |quotient: Term<'a>| (-quotient).mul_add(divisor, dividend);
    let guess = dividend * reciprocal;
    let quotient = remainder(guess).mul_add(reciprocal, guess);
    let is_nearest = remainder(quotient).abs().lt(divisor.abs() * (gap_below(quotient) * 0.5));
    [is_nearest & has_exact_remainders(dividend), quotient]
}

/// As for a [`quotient`].
fn root<'a>(x: &[Term<'a>]) -> [Term<'a>; 2] {
    let (square, guess) = (x[0], x[0].sqrt());
    let remainder = |root: Term<'a>| (-root).mul_add(root, square);
    let root = remainder(guess).mul_add(0.5 / guess, guess);
    [remainder(root).abs().lt(root * gap_below(root)) & has_exact_remainders(square), root]
}

/// An operation that does not round, with subnormals kept from the device's own.
fn by_bits<'a>(op: Op, operands: &[Term<'a>]) -> Term<'a> {
    let (x, y) = (operands[0], operands[operands.len() - 1]);
    let infinity = x.constant(f64::INFINITY).bits();
    let are_numbers = x.magnitude_bits().max(y.magnitude_bits()).le(infinity);
    let [a, b] = [x, y].map(|float| float.magnitude_bits().unless(float.has_sign(), -float.magnitude_bits()));
    let normal = x.unless(is_subnormal(x), (x.bits() | x.exponent_unit()).float());
    // This puts -0 below +0.
    let is_below = a.lt(b).unless(a.eq(b), x.has_sign());
    match op {
        Op::Eq => a.eq(b) & are_numbers,
        Op::Ne => !(a.eq(b) & are_numbers),
        Op::Lt => a.lt(b) & are_numbers,
        Op::Le => a.le(b) & are_numbers,
        Op::Min => y.unless(is_below, x).unless(!are_numbers, f64::NAN),
        Op::Max => x.unless(is_below, y).unless(!are_numbers, f64::NAN),
        Op::Neg => x.times_sign_of(x.constant(-1.0)),
        Op::Abs => x.magnitude_bits().float(),
        Op::Floor => normal.floor(),
        Op::Ceil => normal.ceil(),
        _ => x.magnitude_bits().ne(0),
    }
}
