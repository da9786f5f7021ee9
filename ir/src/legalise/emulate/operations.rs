//! What stands for each operation that takes or gives an emulated type.

use smallvec::smallvec;

use super::words::{Pair, Words, flag, spread_sign, word};
use super::{Emulated, Held, functions, integers};
use crate::kernel::{Builder, Subroutine, Value};
use crate::maths::term::{Term, build_several};
use crate::{DType, Op, Scalar};

/// `dtype` is that of the last operand.
pub(super) fn apply(b: &mut Builder, emulated: Emulated, op: Op, dtype: DType, args: &[Held]) -> Held {
    let words = args.concat();
    match op {
        Op::Select => (0..2).map(|k| b.select(args[0][0], args[1][k], args[2][k])).collect(),
        Op::Bitcast(to) => {
            let bits = to_words(b, &args[0]);
            from_words(b, emulated, &bits, to)
        }
        Op::Cast(to) => cast(b, emulated, &args[0], dtype, to),
        _ if dtype.is_float() => float(b, op, &words),
        Op::Div if dtype.is_signed() => call(b, &functions::DIVIDE_SIGNED, &words),
        Op::Div => call(b, &functions::DIVIDE_UNSIGNED, &words),
        Op::Eq | Op::Ne | Op::Lt | Op::Le => {
            inline(b, &words, |x, y| [integers::compare(op, dtype.is_signed(), x, y)])
        }
        _ => inline(b, &words, |x, y| integers::apply(op, dtype.is_signed(), x, y).0),
    }
}

fn call(b: &mut Builder, function: &'static Subroutine, words: &[Value]) -> Held {
    b.call(function, words).into()
}

/// Builds what `body` makes of the first pair and the last.
fn inline<const N: usize>(
    b: &mut Builder,
    words: &[Value],
    body: impl for<'a> FnOnce(Pair<'a>, Pair<'a>) -> [Term<'a>; N],
) -> Held {
    let results = build_several(b, words, |words| {
        let [x, y] = [0, words.len() - 2].map(|first| Words([words[first], words[first + 1]]));
        body(x, y).to_vec()
    });
    results.into()
}

fn float(b: &mut Builder, op: Op, words: &[Value]) -> Held {
    let function = match op {
        Op::Neg => return inline(b, words, |x, _| x.negated().0),
        Op::Abs => return inline(b, words, |x, _| x.magnitude().0),
        Op::Sub => {
            let negated = float(b, Op::Neg, &words[2..]);
            return float(b, Op::Add, &[&words[..2], &negated].concat());
        }
        Op::Eq | Op::Ne | Op::Lt | Op::Le => {
            let outcome = call(b, &functions::COMPARE, words);
            return inline(b, &outcome, |Words([is_less, is_equal]), _| match op {
                Op::Eq => [is_equal.ne(0)],
                Op::Ne => [is_equal.eq(0)],
                Op::Lt => [is_less.ne(0)],
                _ => [(is_less | is_equal).ne(0)],
            });
        }
        Op::Add => &functions::ADD,
        Op::Mul => &functions::MULTIPLY,
        Op::MulAdd => &functions::MULTIPLY_AND_ADD,
        Op::Div => &functions::DIVIDE,
        Op::Sqrt => &functions::SQUARE_ROOT,
        Op::Min => &functions::MIN,
        Op::Max => &functions::MAX,
        Op::Floor => &functions::FLOOR,
        Op::Ceil => &functions::CEIL,
        Op::Trunc => &functions::TRUNC,
        Op::Round => &functions::ROUND,
        _ => unreachable!("{op} was expanded, or is not for floats"),
    };
    call(b, function, words)
}

/// The bits of a number, in two words. A narrower integer is extended, and an `f32` fills the low word.
pub(super) fn to_words(b: &mut Builder, held: &[Value]) -> Held {
    let &[value] = held else { return held.into() };
    let words = build_several(b, &[value], |terms| {
        let (x, dtype) = (terms[0], terms[0].dtype());
        match dtype {
            DType::F32 => vec![x.unsigned(), word(0)],
            DType::Bool => vec![flag(x), word(0)],
            _ if dtype.bytes() == 8 => {
                vec![x.unsigned().cast(DType::U32), (x.unsigned() >> 32).cast(DType::U32)]
            }
            _ if dtype.is_signed() => vec![x.cast(DType::I32).unsigned(), spread_sign(x.cast(DType::I32))],
            _ => vec![x.cast(DType::U32), word(0)],
        }
    });
    words.into()
}

/// The reverse of [`to_words`], for any number but a `bool`.
pub(super) fn from_words(b: &mut Builder, emulated: Emulated, words: &[Value], to: DType) -> Held {
    match to {
        _ if emulated.includes(to) => words.into(),
        DType::F32 => smallvec![b.apply(Op::Bitcast(to), &words[..1])],
        _ if to.bytes() < 8 => smallvec![b.cast(words[0], to)],
        _ => inline(b, words, |x, _| {
            [((x.high().cast(DType::U64) << 32) | x.low().cast(DType::U64)).bitcast(to)]
        }),
    }
}

fn cast(b: &mut Builder, emulated: Emulated, held: &[Value], from: DType, to: DType) -> Held {
    let words = to_words(b, held);
    let by_sign = |dtype: DType, signed, unsigned| if dtype.is_signed() { signed } else { unsigned };
    let converted = match (from, to) {
        (DType::F64, DType::Bool) => return inline(b, &words, |x, _| [x.class().ne(0)]),
        (_, DType::Bool) => return inline(b, &words, |x, _| [!x.is_zero()]),
        (DType::Bool, DType::F64) => {
            inline(b, &words, |x, _| Pair::of(0).unless(x.low().ne(0), Pair::of(1f64.to_bits())).0)
        }
        (DType::F32, DType::F64) => call(b, &functions::DOUBLE_FROM_SINGLE, &words),
        (DType::F64, DType::F32) => call(b, &functions::SINGLE_FROM_DOUBLE, &words),
        (_, DType::F64) => {
            call(b, by_sign(from, &functions::DOUBLE_FROM_SIGNED, &functions::DOUBLE_FROM_UNSIGNED), &words)
        }
        (_, DType::F32) => {
            call(b, by_sign(from, &functions::SINGLE_FROM_SIGNED, &functions::SINGLE_FROM_UNSIGNED), &words)
        }
        (DType::F32, _) => {
            let double = call(b, &functions::DOUBLE_FROM_SINGLE, &words);
            return cast(b, emulated, &double, DType::F64, to);
        }
        (DType::F64, _) => {
            let whole = call(
                b,
                by_sign(to, &functions::SIGNED_FROM_DOUBLE, &functions::UNSIGNED_FROM_DOUBLE),
                &words,
            );
            if to.bytes() == 8 { whole } else { inline(b, &whole, |x, _| clamped(x, to).0) }
        }
        _ => words,
    };
    from_words(b, emulated, &converted, to)
}

/// The nearest number in the range of a narrower integer of the same signedness.
fn clamped(x: Pair, to: DType) -> Pair {
    let [lowest, highest] =
        [Scalar::lowest(to), Scalar::highest(to)].map(|end| Pair::of(end.to_int() as u64));
    let raised = if to.is_signed() { integers::apply(Op::Max, true, x, lowest) } else { x };
    integers::apply(Op::Min, to.is_signed(), raised, highest)
}
