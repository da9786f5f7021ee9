//! Casts between element types.

use std::rc::Rc;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32X4, F64X2, I32, I32X4, I64};
use cranelift_codegen::ir::{InstBuilder, Value};
use fusewire_ir::{DType, Op, Scalar};

use super::emit::Emitter;
use super::registers::{Held, Parts, lane_type, part_count, register_type};
use super::shuffle::View;
use crate::vector::{Id, Shape};

/// Adding this to a whole `f64` that fits in 32 bits leaves that integer in the low bits.
const INTEGER_BIAS: f64 = (3u64 << 51) as f64;

impl Emitter<'_> {
    pub fn cast(&mut self, id: Id, to: DType) -> Held {
        let Shape { dtype: from, lanes } = self.function.shape(id);
        let (ty, mixed) = (register_type(to, to.bytes()), from.is_float() != to.is_float());
        let scalar_only = (mixed && to.is_integer() && to.bytes() == 8)
            || (from.is_integer() && from.bytes() == 8 && to == DType::F32);
        let parts = match (from, to) {
            (DType::Bool, _) if lanes > 1 => {
                let (mask, one) = (
                    self.parts_at(id, to.bytes()),
                    self.repeated(ty.as_int(), Scalar::from_int(to, 1).bits()),
                );
                self.each(&mask, |this, mask| {
                    let bits = this.ins().band(mask, one);
                    this.bitcast(bits, ty)
                })
            }
            _ if lanes == 1 || scalar_only => {
                let parts = self.parts(id);
                self.lane_by_lane(Shape { dtype: to, lanes }, |this, lane| {
                    let value = this.lane(&parts, lane);
                    this.cast_scalar(value, from, to)
                })
            }
            (_, DType::Bool) => {
                let parts = self.parts(id);
                return Held::Packed(self.each(&parts, Self::is_nonzero), from.bytes());
            }
            (DType::F32, DType::F64) => {
                let parts = self.parts(id);
                self.promote(&parts, lanes)
            }
            (DType::F64, DType::F32) => {
                let parts = self.parts(id);
                let halves = self.each(&parts, |this, part| this.ins().fvdemote(part));
                let positions = (0..lanes).map(|lane| lane / 2 * 16 + lane % 2 * 4).collect();
                self.collect(&View { sources: halves, positions }, 4, F32X4)
            }
            _ if from.is_float() => return self.float_to_integer(id, to),
            _ if to.is_float() => self.integer_to_float(id, to),
            _ if to.bytes() < from.bytes() => return Held::Strewn(self.view(id)),
            _ => self.extend(id, to.bytes()),
        };
        Held::Packed(parts, to.bytes())
    }

    pub fn each(&mut self, parts: &[Value], mut convert: impl FnMut(&mut Self, Value) -> Value) -> Parts {
        parts.iter().map(|&part| convert(self, part)).collect()
    }

    fn view(&mut self, id: Id) -> Rc<View> {
        if let Held::Strewn(view) = &self.held[id.0] {
            return view.clone();
        }
        let shape = self.function.shape(id);
        Rc::new(View::packed(self.parts(id), shape.lanes, shape.dtype.bytes()))
    }

    pub fn is_nonzero(&mut self, value: Value) -> Value {
        let ty = self.type_of(value);
        let zero = self.repeated(ty, 0);
        if ty.lane_type().is_float() {
            self.ins().fcmp(FloatCC::NotEqual, value, zero)
        } else {
            self.ins().icmp(IntCC::NotEqual, value, zero)
        }
    }

    fn cast_scalar(&mut self, value: Value, from: DType, to: DType) -> Value {
        let ty = lane_type(to);
        match (from, to) {
            (_, DType::Bool) => self.is_nonzero(value),
            (DType::F32, DType::F64) => self.ins().fpromote(ty, value),
            (DType::F64, DType::F32) => self.ins().fdemote(ty, value),
            (_, DType::I32 | DType::I64) if from.is_float() => self.ins().fcvt_to_sint_sat(ty, value),
            (_, DType::U32 | DType::U64) if from.is_float() => self.ins().fcvt_to_uint_sat(ty, value),
            _ if from.is_float() => {
                let wide = self.ins().fcvt_to_sint_sat(I32, value);
                let [lowest, highest] = [Scalar::lowest(to), Scalar::highest(to)]
                    .map(|limit| self.repeated(I32, limit.to_int() as u64));
                let above = self.ins().smax(wide, lowest);
                let within = self.ins().smin(above, highest);
                self.ins().ireduce(ty, within)
            }
            (DType::U64, _) if to.is_float() => self.ins().fcvt_from_uint(ty, value),
            _ if to.is_float() => {
                let wide = if from.is_signed() { value } else { self.ins().uextend(I64, value) };
                self.ins().fcvt_from_sint(ty, wide)
            }
            _ if to.bytes() < from.bytes() => self.ins().ireduce(ty, value),
            _ if to.bytes() == from.bytes() => value,
            _ if from.is_signed() => self.ins().sextend(ty, value),
            _ => self.ins().uextend(ty, value),
        }
    }

    /// Widens integer lanes to `bytes`.
    fn extend(&mut self, id: Id, bytes: usize) -> Parts {
        let Shape { dtype, lanes } = self.function.shape(id);
        let mut own = dtype.bytes();
        let strewn = matches!(self.held[id.0], Held::Strewn(_));
        if dtype.is_unsigned() && (strewn || bytes > 2 * own) {
            let view = self.view(id);
            return self.collect(&view, own, register_type(dtype, bytes));
        }
        let mut parts = self.parts(id);
        while own < bytes {
            own *= 2;
            let half = |k: usize| match (dtype.is_signed(), k % 2) {
                (true, 0) => self.ins().swiden_low(parts[k / 2]),
                (true, _) => self.ins().swiden_high(parts[k / 2]),
                (false, 0) => self.ins().uwiden_low(parts[k / 2]),
                (false, _) => self.ins().uwiden_high(parts[k / 2]),
            };
            parts = (0..part_count(lanes, own)).map(half).collect();
        }
        parts
    }

    /// A register for each two 4-byte lanes, which has them at its low end.
    fn pairs(&mut self, parts: &[Value], lanes: usize) -> Parts {
        let ty = self.type_of(parts[0]);
        let pair = |k: usize| self.pick(parts, &(8 * k..8 * k + 8).map(Some).collect::<Vec<_>>(), ty)[0];
        (0..lanes / 2).map(pair).collect()
    }

    fn promote(&mut self, parts: &[Value], lanes: usize) -> Parts {
        let pairs = self.pairs(parts, lanes);
        self.each(&pairs, |this, pair| this.ins().fvpromote_low(pair))
    }

    fn integer_to_float(&mut self, id: Id, to: DType) -> Parts {
        let Shape { dtype: from, lanes } = self.function.shape(id);
        let unsigned = matches!(from, DType::U32 | DType::U64);
        let mut parts = self.extend(id, from.bytes().max(4));
        if to.bytes() > from.bytes().max(4) {
            let pairs = self.pairs(&parts, lanes);
            parts = self.each(&pairs, |this, pair| {
                if unsigned { this.ins().uwiden_low(pair) } else { this.ins().swiden_low(pair) }
            });
        }
        let ty = register_type(to, to.bytes());
        self.each(&parts, |this, part| {
            if unsigned { this.ins().fcvt_from_uint(ty, part) } else { this.ins().fcvt_from_sint(ty, part) }
        })
    }

    /// Converts to an integer of at most 4 bytes.
    fn float_to_integer(&mut self, id: Id, to: DType) -> Held {
        let (Shape { dtype: from, lanes }, parts) = (self.function.shape(id), self.parts(id));
        if from == DType::F64 {
            let biased = self.each(&parts, |this, part| {
                let within = this.clamp(part, from, to);
                let (whole, bias) = (this.ins().trunc(within), this.repeated(F64X2, INTEGER_BIAS.to_bits()));
                this.ins().fadd(whole, bias)
            });
            return Held::Strewn(Rc::new(View::packed(biased, lanes, 8)));
        }
        let words = self.each(&parts, |this, part| match to {
            DType::I32 if this.features.x86 => {
                // Whatever does not fit converts to the least integer, whose complement is the greatest.
                let (limit, whole) = (
                    this.repeated(F32X4, (i32::MAX as f32).to_bits().into()),
                    this.ins().x86_cvtt2dq(I32X4, part),
                );
                let too_large = this.ins().fcmp(FloatCC::LessThanOrEqual, limit, part);
                let (saturated, ordered) =
                    (this.ins().bxor(whole, too_large), this.ins().fcmp(FloatCC::Equal, part, part));
                this.ins().band(saturated, ordered)
            }
            DType::I32 => this.ins().fcvt_to_sint_sat(I32X4, part),
            DType::U32 => this.ins().fcvt_to_uint_sat(I32X4, part),
            _ => match this.clamp(part, from, to) {
                within if this.features.x86 => this.ins().x86_cvtt2dq(I32X4, within),
                within => this.ins().fcvt_to_sint_sat(I32X4, within),
            },
        });
        Held::Packed(self.pack(words, to.bytes(), to.is_signed()), to.bytes())
    }

    /// Limits floats to the range of an integer type, whose ends they can hold. NaN gives 0.
    fn clamp(&mut self, mut floats: Value, from: DType, to: DType) -> Value {
        let ty = self.type_of(floats);
        if to.is_signed() {
            let ordered = self.ins().fcmp(FloatCC::Equal, floats, floats);
            let ordered = self.bitcast(ordered, ty);
            floats = self.ins().band(floats, ordered);
        }
        let [lowest, highest] =
            [Scalar::lowest(to), Scalar::highest(to)].map(|limit| self.repeated(ty, limit.cast(from).bits()));
        let above = self.strict_extreme(Op::Max, floats, lowest);
        self.strict_extreme(Op::Min, above, highest)
    }
}
