//! Operations on 64-bit integers, as pairs of words.

use super::words::{Pair, Words, spread_sign, word};
use crate::Op;
use crate::maths::term::{Term, iterate};

/// For every operation with a result of the operands' type, but `Div`. A shift's count is under 64.
pub(super) fn apply<'a>(op: Op, is_signed: bool, x: Pair<'a>, y: Pair<'a>) -> Pair<'a> {
    let sign = if is_signed { spread_sign(x.high()) } else { word(0) };
    match op {
        Op::Neg => Pair::of(0) - x,
        Op::Abs => x.negated_by(sign),
        Op::Not => Words(x.0.map(|word| !word)),
        Op::Add => x + y,
        Op::Sub => x - y,
        Op::Mul => x * y,
        Op::And => x.zip(y, |a, b| a & b),
        Op::Or => x.zip(y, |a, b| a | b),
        Op::Xor => x.zip(y, |a, b| a ^ b),
        Op::Shl => x.shifted_left(y.low()),
        Op::Shr => x.shifted_right(y.low(), sign).0,
        Op::Min => x.unless(compare(Op::Lt, is_signed, y, x), y),
        Op::Max => x.unless(compare(Op::Lt, is_signed, x, y), y),
        _ => unreachable!("{op} was expanded, or is not for integers"),
    }
}

pub(super) fn compare<'a>(op: Op, is_signed: bool, x: Pair<'a>, y: Pair<'a>) -> Term<'a> {
    match op {
        Op::Eq => x.eq(y),
        Op::Ne => !x.eq(y),
        Op::Le => !compare(Op::Lt, is_signed, y, x),
        _ if is_signed => x.signed_lt(y),
        _ => x.lt(y),
    }
}

/// The divisor is not 0. Most numbers fit a word, and the rest take a trip for each bit of the quotient.
pub(super) fn divide<'a>(x: Pair<'a>, y: Pair<'a>, is_signed: bool) -> Pair<'a> {
    if is_signed {
        let [a, b] = [x, y].map(|operand| operand.negated_by(spread_sign(operand.high())));
        return divide(a, b, false).negated_by(spread_sign(x.high() ^ y.high()));
    }
    Pair::extended(x.low() / y.low().max(1)).or_rarely((x.high() | y.high()).eq(0), || {
        let trips = (y.leading_zeros() - x.leading_zeros() + 1).unless(x.lt(y), 0);
        let divisor = y.shifted_left((trips - 1) & 63);
        let start = [trips, word(0), word(0), x.low(), x.high(), divisor.low(), divisor.high()];
        let step = |state: [Term<'a>; 7]| {
            let [quotient, remainder, divisor] =
                [1, 3, 5].map(|first| Words([state[first], state[first + 1]]));
            let is_short = remainder.lt(divisor);
            let Words([q0, q1]) = (quotient << 1).sticking(word(1).unless(is_short, 0));
            let (Words([r0, r1]), Words([d0, d1])) =
                ((remainder - divisor).unless(is_short, remainder), divisor >> 1);
            [state[0] - 1, q0, q1, r0, r1, d0, d1]
        };
        let [_, low, high, ..] = iterate(64, start, |[trips, ..]| trips.ne(0), step);
        Words([low, high])
    })
}
