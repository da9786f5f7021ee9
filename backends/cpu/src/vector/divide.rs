//! Integer division without a divide instruction, which no vector unit has.
//!
//! Constants follow Granlund and Montgomery, "Division by Invariant Integers using Multiplication".

use fusewire_ir::{DType, Op, Scalar};

use super::builder::Builder;
use super::vectorise::Vectoriser;
use super::{Id, Ids};

impl Vectoriser<'_> {
    /// 64-bit lanes are divided one by one, unless all would fit in 32 bits. They mostly do, since that type is
    /// NumPy's default.
    pub(super) fn divide_wide(&mut self, op: Op, args: &[Id]) -> Id {
        let dtype = self.b.shape(args[0]).dtype;
        let bias = if dtype.is_signed() { 1 << 30 } else { 0 };
        let biased = [args[0], args[1]].map(|arg| self.b.apply_int(Op::Add, arg, bias));
        let joined = self.b.apply(Op::Or, &biased);
        let excess = self.b.apply_int(Op::And, joined, !0x7fff_ffff);
        let is_large = self.b.apply_int(Op::Ne, excess, 0);
        let any = self.b.any(is_large);
        let sides = self.either(any, true, |this, is_large| {
            let working = if is_large { dtype } else { DType::I32 };
            let operands = [args[0], args[1]].map(|arg| this.b.cast(arg, working));
            let result = this.b.apply(op, &operands);
            Ids::from_elem(this.b.cast(result, dtype), 1)
        });
        sides[0]
    }
}

impl Builder {
    /// A quotient that is not whole lies at least `1 / divisor` from one that is, which is more than the
    /// rounding error while the float has more digits than the dividend. There is even room to multiply by a
    /// uniform divisor's reciprocal, enlarged a little so that a whole quotient does not fall short.
    pub(super) fn divide_as_floats(&mut self, dividend: Id, divisor: Id) -> Id {
        let dtype = self.shape(dividend).dtype;
        let (float, margin) = if dtype.bytes() <= 2 { (DType::F32, -20) } else { (DType::F64, -45) };
        let [dividend, divisor] = [dividend, divisor].map(|operand| self.cast(operand, float));
        let quotient = if self.shape(divisor).lanes == 1 {
            let over_one = self.constant(Scalar::from_float(float, 1.0 + 2f64.powi(margin)), 1);
            let reciprocal = self.apply(Op::Div, &[over_one, divisor]);
            self.apply(Op::Mul, &[dividend, reciprocal])
        } else {
            self.apply(Op::Div, &[dividend, divisor])
        };
        self.cast(quotient, dtype)
    }

    pub(super) fn divide_by_constant(&mut self, dividend: Id, divisor: i128) -> Id {
        let dtype = self.shape(dividend).dtype;
        if dtype.is_unsigned() {
            return self.divide_unsigned(dividend, divisor.unsigned_abs(), dtype.bits());
        }
        let magnitude = self.apply(Op::Abs, &[dividend]);
        let magnitude = self.apply(Op::Bitcast(dtype.unsigned()), &[magnitude]);
        let quotient = self.divide_unsigned(magnitude, divisor.unsigned_abs(), dtype.bits() - 1);
        let quotient = self.apply(Op::Bitcast(dtype), &[quotient]);
        let sign = self.apply_int(Op::Shr, dividend, (dtype.bits() - 1).into());
        let flipped = self.apply(Op::Xor, &[quotient, sign]);
        self.apply(Op::Sub, &if divisor > 0 { [flipped, sign] } else { [sign, flipped] })
    }

    /// The dividend is at most `2^precision`.
    fn divide_unsigned(&mut self, dividend: Id, divisor: u128, precision: u32) -> Id {
        let (bits, log) = (self.shape(dividend).dtype.bits(), divisor.ilog2());
        if divisor.is_power_of_two() {
            return self.apply_int(Op::Shr, dividend, log.into());
        }
        let scale = 1u128 << (bits + log);
        let multiplier = scale.div_ceil(divisor);
        if (multiplier * divisor - scale) << precision < scale {
            let high = self.apply_int(Op::MulHigh, dividend, multiplier as i128);
            return self.apply_int(Op::Shr, high, log.into());
        }
        // The multiplier needs one bit more than the type has, so its top bit is added separately.
        let low_bits = (((2 << log) - divisor) << bits) / divisor + 1;
        let high = self.apply_int(Op::MulHigh, dividend, low_bits as i128);
        let rest = self.apply(Op::Sub, &[dividend, high]);
        let half = self.apply_int(Op::Shr, rest, 1);
        let sum = self.apply(Op::Add, &[half, high]);
        self.apply_int(Op::Shr, sum, log.into())
    }
}
