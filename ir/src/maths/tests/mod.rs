mod device;

use std::f64::consts;

use device::{Device, Expansion, is_subnormal};
use itertools::{Itertools, iproduct};

use crate::kernel::Inst;
use crate::{DType, Maths, Op, Scalar};

const FLOATS: [DType; 2] = [DType::F32, DType::F64];
const SAMPLES: usize = 6000;

fn scramble(seed: u64) -> u64 {
    (0..3).fold(seed, |bits, _| (bits ^ (bits >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15)) >> 1
}

/// A seeded source of operands.
struct Sampler {
    dtype: DType,
    count: u64,
}

impl Sampler {
    fn bits(&mut self) -> u64 {
        self.count += 2;
        scramble(self.count) ^ scramble(self.count + 1).rotate_left(32)
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * (self.bits() as f64 / u64::MAX as f64)
    }

    /// The logarithm of a number a little past the type's range.
    fn log_range(&self) -> f64 {
        if self.dtype == DType::F32 { 105.0 } else { 750.0 }
    }

    fn operand(&mut self) -> Scalar {
        let value = match self.bits() % 10 {
            0 | 1 => return Scalar::from_bits(self.dtype, self.bits()),
            2 | 3 => self.between(-1.0, 1.0),
            4 | 5 => self.between(-4.0, 4.0),
            6 => self.between(-self.log_range(), self.log_range()),
            7 => self.between(-20.0, 20.0).exp(),
            8 => 1.0 + self.between(-1.0, 1.0) * self.between(-30.0, 0.0).exp(),
            _ => self.between(0.0, 17.0).exp().round() * consts::FRAC_PI_2,
        };
        Scalar::from_float(self.dtype, value)
    }

    fn operands(&mut self, op: Op) -> [Scalar; 2] {
        let (dtype, x, y) = (self.dtype, self.operand(), self.operand());
        let float = |value| Scalar::from_float(dtype, value);
        match (op, self.bits() % 4) {
            (Op::Maths(Maths::Pow), 0) => [x, float(y.to_float().round())],
            (Op::Maths(Maths::Pow), 1 | 2) => {
                let log = self.between(-self.log_range(), self.log_range());
                [float(x.to_float().abs()), float(log / x.to_float().abs().ln())]
            }
            (Op::Rem | Op::FloorDiv | Op::FloorMod, 0) => {
                [float(y.to_float() * self.between(0.0, 40.0).exp().round()), y]
            }
            (Op::Rem | Op::FloorDiv | Op::FloorMod, 1) => [x, y].map(|v| float(v.to_float().round())),
            _ => [x, y],
        }
    }
}

/// Special values, and the neighbours of the places where an algorithm changes its course.
fn landmarks(dtype: DType) -> Vec<Scalar> {
    let common =
        [0.5, 0.625, 1.0, 2.0, 3.0, 4.0, 6.0, 20.0, 37.0, 148.0, 1e18, 1e30, consts::SQRT_2, f64::INFINITY];
    let own: &[f64] = match dtype {
        DType::F32 => &[
            1.2e-38,
            3e-42,
            86.0,
            88.72284,
            89.41599,
            103.97208,
            125.0,
            128.0,
            149.0,
            252.89821,
            8000.0,
            16777215.0,
            7.729179e28,
            f32::MAX as f64,
        ],
        _ => &[
            2.3e-308,
            3e-315,
            707.0,
            709.782712893384,
            710.4758600739439,
            745.1332191019411,
            1021.0,
            1024.0,
            1074.0,
            6e6,
            9007199254740991.0,
            5.319372648326541e255,
            f64::MAX,
        ],
    };
    let bits = common.iter().chain(own).map(|&value| Scalar::from_float(dtype, value).bits());
    let nan = Scalar::from_float(dtype, f64::NAN).bits();
    let magnitudes = bits.flat_map(|bits| [bits - 1, bits, bits + 1]).chain([0, 1, nan]);
    magnitudes
        .flat_map(|bits| [bits, bits | 1 << (dtype.bits() - 1)])
        .map(|bits| Scalar::from_bits(dtype, bits))
        .collect()
}

fn cases(op: Op, dtype: DType) -> Vec<[Scalar; 2]> {
    let marks = landmarks(dtype);
    let seconds = if op.arity() == 2 { &marks[..] } else { &marks[..1] };
    let mut sampler = Sampler { dtype, count: 0 };
    let random = (0..SAMPLES * op.arity()).map(|_| sampler.operands(op));
    iproduct!(&marks, seconds).map(|(&x, &y)| [x, y]).chain(random).collect()
}

fn reference(function: Maths, operands: [Scalar; 2]) -> f64 {
    let [x, y] = operands.map(Scalar::to_float);
    match function {
        Maths::Exp => libm::exp(x),
        Maths::Exp2 => libm::exp2(x),
        Maths::Expm1 => libm::expm1(x),
        Maths::Log => libm::log(x),
        Maths::Log2 => libm::log2(x),
        Maths::Log10 => libm::log10(x),
        Maths::Log1p => libm::log1p(x),
        Maths::Sin => libm::sin(x),
        Maths::Cos => libm::cos(x),
        Maths::Tan => libm::tan(x),
        Maths::Asin => libm::asin(x),
        Maths::Acos => libm::acos(x),
        Maths::Atan => libm::atan(x),
        Maths::Sinh => libm::sinh(x),
        Maths::Cosh => libm::cosh(x),
        Maths::Tanh => libm::tanh(x),
        Maths::Asinh => libm::asinh(x),
        Maths::Acosh if x < 1.0 => f64::NAN,
        Maths::Acosh => libm::acosh(x),
        Maths::Atanh => libm::atanh(x),
        Maths::Erf => libm::erf(x),
        // The libm crate is hundreds of ULP out for exponents over 2^31.
        Maths::Pow if y.abs() > 2e9 && !x.is_nan() => x.powf(y),
        Maths::Pow => libm::pow(x, y),
        Maths::Atan2 => libm::atan2(x, y),
    }
}

fn same(a: Scalar, b: Scalar) -> bool {
    a == b || (a.to_float().is_nan() && b.to_float().is_nan())
}

/// The error in units in the last place. It is infinite for a wrong sign, or a wrong NaN.
fn ulps(got: Scalar, want: f64) -> f64 {
    let (dtype, value) = (got.dtype(), got.to_float());
    let rounded = Scalar::from_float(dtype, want);
    if same(got, rounded) && !value.is_finite() {
        return 0.0;
    }
    if value.is_nan() || want.is_nan() || value.is_sign_negative() != want.is_sign_negative() {
        return f64::INFINITY;
    }
    if dtype == DType::F64 || value.is_infinite() {
        return got.bits().abs_diff(rounded.bits()) as f64;
    }
    (value - want).abs() / libm::ldexp(1.0, libm::ilogb(want).max(-126) - 23)
}

/// Whether the device may lose the result to flushing.
fn excused(device: Device, operands: &[Scalar], want: Scalar) -> bool {
    device.flushes() && operands.iter().chain([&want]).any(|&value| is_subnormal(value))
}

#[test]
fn functions_stay_within_their_limits_on_every_device() {
    let mut failures = Vec::new();
    for (&function, dtype) in iproduct!(Maths::ALL, FLOATS) {
        let op = Op::Maths(function);
        let (mut expansion, cases) = (Expansion::new(op, dtype), cases(op, dtype));
        let errors = Device::ALL.map(|device| {
            let mut worst = (0.0, cases[0]);
            for &operands in &cases {
                let want = reference(function, operands);
                let error = ulps(expansion.run(device, &operands), want);
                if error > worst.0
                    && !excused(device, &operands[..op.arity()], Scalar::from_float(dtype, want))
                {
                    worst = (error, operands);
                }
            }
            if worst.0 > function.allowed_ulps().into() {
                failures.push(format!("{op} on {device:?}: {worst:?}"));
            }
            worst.0
        });
        println!("{op} {dtype}: {errors:.2?}");
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn angles_near_a_right_angle_keep_their_relative_accuracy() {
    for (function, dtype) in iproduct!([Maths::Sin, Maths::Cos], FLOATS) {
        let mut expansion = Expansion::new(Op::Maths(function), dtype);
        for (n, device) in iproduct!(1..6000, [Device::Fused, Device::Unfused]) {
            let operands = [Scalar::from_float(dtype, f64::from(n) * consts::FRAC_PI_2); 2];
            let error = ulps(expansion.run(device, &operands), reference(function, operands));
            assert!(error <= 2.0, "{function:?} of {n} right angles is {error} ULP out on {device:?}");
        }
    }
}

#[test]
fn special_values_are_exact() {
    for (&function, dtype) in iproduct!(Maths::ALL, FLOATS) {
        let op = Op::Maths(function);
        let specials = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        let specials = specials.map(|value| Scalar::from_float(dtype, value));
        let mut expansion = Expansion::new(op, dtype);
        for (x, y, device) in iproduct!(specials, landmarks(dtype), [Device::Fused, Device::Unfused]) {
            for operands in [[x, y], [y, x]].into_iter().take(op.arity()) {
                let want = reference(function, operands);
                if [0.0, 1.0, f64::INFINITY].contains(&want.abs()) || want.is_nan() {
                    let got = expansion.run(device, &operands);
                    assert!(
                        same(got, Scalar::from_float(dtype, want)),
                        "{op}{operands:?} is {got} on {device:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn results_that_a_float_can_hold_are_exact() {
    for dtype in FLOATS {
        let check = |function, operands: [f64; 2], want: f64| {
            let got = super::evaluate(function, &operands.map(|value| Scalar::from_float(dtype, value)));
            assert_eq!(got.to_float(), want, "{function:?}{operands:?} in {dtype}");
        };
        for n in -149..128 {
            check(Maths::Exp2, [n.into(); 2], libm::ldexp(1.0, n));
            check(Maths::Log2, [libm::ldexp(1.0, n); 2], n.into());
        }
        for n in 0..=10 {
            check(Maths::Log10, [10u64.pow(n) as f64; 2], n.into());
        }
        for (base, n) in iproduct!(2..300u64, 1..24) {
            if let Some(power) = base.checked_pow(n).filter(|&power| power <= 1 << 24) {
                check(Maths::Pow, [base as f64, n.into()], power as f64);
            }
            check(Maths::Pow, [(base * base) as f64, 0.5], base as f64);
        }
    }
}

#[test]
fn folding_gives_the_bits_of_the_expansion() {
    for (&function, dtype) in iproduct!(Maths::ALL, FLOATS) {
        let op = Op::Maths(function);
        let mut expansion = Expansion::new(op, dtype);
        for operands in cases(op, dtype).into_iter().step_by(5) {
            let folded = op.evaluate(&operands[..op.arity()]);
            assert!(same(folded, expansion.run(Device::Fused, &operands)), "{op}{operands:?}");
        }
    }
}

#[test]
fn divisions_give_the_bits_of_folding_on_every_device() {
    for (op, dtype) in iproduct!([Op::Rem, Op::FloorDiv, Op::FloorMod], FLOATS) {
        let mut expansion = Expansion::new(op, dtype);
        for (operands, device) in cases(op, dtype).into_iter().cartesian_product(Device::ALL) {
            let (got, want) = (expansion.run(device, &operands), op.evaluate(&operands));
            let lost = excused(device, &operands, Op::Rem.evaluate(&operands)) || excused(device, &[], want);
            assert!(same(got, want) || lost, "{op}{operands:?} is {got} on {device:?}, not {want}");
        }
    }
}

#[test]
fn a_constant_operand_changes_no_result() {
    let ops = [Op::Maths(Maths::Pow), Op::Maths(Maths::Atan2), Op::Rem, Op::FloorDiv, Op::FloorMod];
    for (op, dtype, position) in iproduct!(ops, FLOATS, 0..2) {
        for constant in [0.0, 1.0, -2.0, 37.0, 1e-40, f64::INFINITY, f64::NAN] {
            let mut constants = [None; 2];
            constants[position] = Some(Scalar::from_float(dtype, constant));
            let mut expansion = Expansion::with_constants(op, dtype, constants);
            for other in landmarks(dtype) {
                let operands = constants.map(|constant| constant.unwrap_or(other));
                assert!(
                    same(expansion.run(Device::Fused, &operands), op.evaluate(&operands)),
                    "{op}{operands:?}"
                );
            }
        }
    }
}

#[test]
fn common_paths_stay_short() {
    for (function, most) in [(Maths::Exp, 16), (Maths::Log, 19), (Maths::Sin, 30), (Maths::Cos, 30)] {
        let body = Expansion::new(Op::Maths(function), DType::F32).kernel.body;
        let costs = |inst: &&Inst| matches!(inst, Inst::Apply { op, .. } if !matches!(op, Op::Bitcast(_)));
        let count = body.iter().filter(costs).count();
        println!("{function:?}: {count} operations");
        assert!(count <= most, "{function:?} takes {count} operations");
    }
}
