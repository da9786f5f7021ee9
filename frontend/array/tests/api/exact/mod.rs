//! Arithmetic that a device does in other ways than the processor, and which must still have the processor's bits.

mod operands;

use std::fmt::Debug;

use fusewire::prelude::*;
use fusewire::{DType, Element};
use itertools::Itertools;

use self::operands::Operands;
use crate::in_own_process;

const CHUNK: usize = 1 << 22;

trait Bits: Element + Debug {
    /// All NaNs have the same.
    fn bits(self) -> u64;
}

macro_rules! bits {
    ($($type:ty: $value:ident => $bits:expr;)+) => {$(
        impl Bits for $type {
            fn bits(self) -> u64 {
                let $value = self;
                ($bits) as u64
            }
        }
    )+};
}

bits! {
    f64: x => if x.is_nan() { u64::MAX } else { x.to_bits() };
    f32: x => if x.is_nan() { u32::MAX } else { x.to_bits() };
    i64: x => x;
    u64: x => x;
    i32: x => x;
    u8: x => x;
    bool: x => x;
}

/// Three operands for each case, on the host and on a target.
struct Cases<'a, T: Element> {
    target: &'a Target,
    host: Vec<[T; 3]>,
    arrays: [Array<T>; 3],
}

impl<'a, T: Bits> Cases<'a, T> {
    fn new(target: &'a Target, host: Vec<[T; 3]>) -> Self {
        let column =
            |k: usize| target.eval(Array::from(host.iter().map(|case| case[k]).collect_vec())).unwrap();
        Cases { target, arrays: [0, 1, 2].map(column), host }
    }

    #[track_caller]
    fn check<R: Bits>(&self, found: Array<R>, wanted: impl Fn([T; 3]) -> R) {
        let found = self.target.eval(found).unwrap().to_vec().unwrap();
        for (&case, found) in self.host.iter().zip_eq(found) {
            let wanted = wanted(case);
            assert!(
                found.bits() == wanted.bits(),
                "{case:?} gives {found:?}, not {wanted:?}, on {:?}",
                self.target
            );
        }
    }
}

macro_rules! check_arithmetic {
    ($cases:ident) => {
        let [x, y, z] = &$cases.arrays;
        $cases.check(x + y, |[x, y, _]| x + y);
        $cases.check(x - y, |[x, y, _]| x - y);
        $cases.check(x * y, |[x, y, _]| x * y);
        $cases.check(x / y, |[x, y, _]| x / y);
        $cases.check(x.mul_add(y, z), |[x, y, z]| x.mul_add(y, z));
        $cases.check(z.sqrt(), |[.., z]| z.sqrt());
        $cases.check((x * x).sqrt(), |[x, ..]| (x * x).sqrt());
        $cases.check(x.floor(), |[x, ..]| x.floor());
        $cases.check(x.ceil(), |[x, ..]| x.ceil());
        $cases.check(x.trunc(), |[x, ..]| x.trunc());
        $cases.check(x.round(), |[x, ..]| x.round_ties_even());
        $cases.check(x.lt(y), |[x, y, _]| x < y);
        $cases.check(x.le(y), |[x, y, _]| x <= y);
    };
}

fn check_singles(cases: &Cases<f32>) {
    check_arithmetic!(cases);
    cases.check(cases.arrays[0].cast::<f64>(), |[x, ..]| x.into());
}

fn check_doubles(cases: &Cases<f64>) {
    check_arithmetic!(cases);
    let x = &cases.arrays[0];
    cases.check(x.cast::<f32>(), |[x, ..]| x as f32);
    cases.check(x.cast::<i64>(), |[x, ..]| x as i64);
    cases.check(x.cast::<u64>(), |[x, ..]| x as u64);
    cases.check(x.cast::<i32>(), |[x, ..]| x as i32);
    cases.check(x.cast::<u8>(), |[x, ..]| x as u8);
}

fn check_integers(cases: &Cases<i64>) {
    let [x, y, _] = &cases.arrays;
    let (unsigned, single) = (x.cast::<u64>(), x.cast::<u32>().bitcast::<f32>());
    cases.check(x.cast::<f64>(), |[x, ..]| x as f64);
    cases.check(unsigned.cast::<f64>(), |[x, ..]| x as u64 as f64);
    cases.check(single.cast::<f64>(), |[x, ..]| f32::from_bits(x as u32).into());
    cases.check(x.cast::<f32>(), |[x, ..]| x as f32);
    cases.check(unsigned.cast::<f32>(), |[x, ..]| x as u64 as f32);
    cases.check(single.cast::<i64>(), |[x, ..]| f32::from_bits(x as u32) as i64);
    cases.check(x * y - x, |[x, y, _]| x.wrapping_mul(y).wrapping_sub(x));
    cases.check(x / y, |[x, y, _]| if y == 0 { 0 } else { x.wrapping_div(y) });
    cases.check(unsigned / y.cast::<u64>(), |[x, y, _]| (x as u64).checked_div(y as u64).unwrap_or(0));
}

/// The GPU targets, made to emulate what a value of `FUSEWIRE_EMULATE` names. There are none but in the test's own process.
fn emulating(setting: &str) -> Vec<Target> {
    if !in_own_process() {
        return Vec::new();
    }
    // SAFETY: this process runs one test, which has started no thread.
    unsafe { std::env::set_var("FUSEWIRE_EMULATE", setting) };
    let targets =
        ["opencl", "wgpu"].into_iter().filter_map(|name| fusewire_skip::unless_absent(Target::named(name)));
    targets.inspect(|target| assert!(target.device().capabilities.emulated.includes(DType::F64))).collect()
}

fn check_emulation(count: usize) {
    let (targets, mut operands) = (emulating("all"), Operands::new(1));
    for (target, first) in targets.iter().cartesian_product((0..count).step_by(CHUNK)) {
        let cases = 0..CHUNK.min(count - first);
        check_doubles(&Cases::new(target, cases.clone().map(|_| operands.doubles()).collect()));
        check_integers(&Cases::new(target, cases.map(|_| operands.integers()).collect()));
    }
}

#[test]
fn emulated_arithmetic_has_the_processors_bits() {
    check_emulation(100_001);
}

#[test]
#[ignore = "slow"]
fn emulated_arithmetic_has_the_processors_bits_for_a_hundred_million_operands() {
    check_emulation(100_000_000);
}

fn check_reproducible_gpus(count: usize) {
    let open = |name| fusewire_skip::unless_absent(Target::named(name));
    let (targets, mut operands) = (["opencl+reproducible", "wgpu+reproducible"].map(open), Operands::new(3));
    for (target, first) in targets.iter().flatten().cartesian_product((0..count).step_by(CHUNK)) {
        if target.device().hardware || target.device().name.starts_with("wgpu") {
            let cases = 0..CHUNK.min(count - first);
            check_singles(&Cases::new(target, cases.clone().map(|_| operands.singles()).collect()));
            check_doubles(&Cases::new(target, cases.map(|_| operands.doubles()).collect()));
        }
    }
}

#[test]
fn a_reproducible_gpus_arithmetic_has_the_processors_bits() {
    check_reproducible_gpus(300_001);
}

#[test]
#[ignore = "slow"]
fn a_reproducible_gpus_arithmetic_has_the_processors_bits_for_fifty_million_operands() {
    check_reproducible_gpus(50_000_000);
}

#[test]
fn emulated_doubles_mix_with_a_devices_own_integers_and_keep_the_bits_of_maths_functions() {
    let x = Array::<i64>::positions([999], 0).cast::<f64>() / 7.0 - 70.0;
    let y = (x.exp() + x.abs().log()).bitcast::<i64>() ^ (&x * 1e15).cast::<i64>();
    for target in emulating("f64") {
        assert_eq!(
            target.eval(&y).unwrap().to_vec(),
            Target::named("cpu").unwrap().eval(&y).unwrap().to_vec()
        );
        assert!(
            target.explain(&y).unwrap().to_string().contains("emulated, since the device lacks them: f64")
        );
    }
}

#[test]
fn work_past_two_to_the_thirty_elements_has_emulated_indices() {
    let count = 3_000_000_011usize;
    let sum = Array::<i64>::positions([count], 0).sum(0);
    for target in emulating("all") {
        let explanation = target.explain(&sum).unwrap().to_string();
        assert!(explanation.contains("emulated, since the device lacks them: i64"), "{explanation}");
        if target.device().hardware {
            assert_eq!(target.eval(&sum).unwrap().to_scalar(), Ok(count as i64 * (count as i64 / 2)));
        }
    }
}

#[test]
fn quotients_that_share_a_reciprocal_are_correctly_rounded() {
    let Some(target) = fusewire_skip::unless_absent(Target::named("opencl")) else { return };
    let rounding = target.device().capabilities.rounding;
    if rounding.divide_half_ulps > 0 || rounding.flushes_subnormals {
        return eprintln!("skipped: the device does not divide exactly");
    }
    let mut operands = Operands::new(2);
    let rows = if target.device().hardware { 1 << 20 } else { 1 << 15 };
    let [dividends, divisors] =
        [64 * rows, rows].map(|count| (0..count).map(|_| operands.single()).collect_vec());
    let quotients = Array::from_vec(dividends.clone(), [rows, 64]).unwrap()
        / Array::from(divisors.clone()).insert_axis(1);
    assert!(target.explain(&quotients).unwrap().to_string().contains("fma("));
    let found = target.eval(quotients).unwrap().to_vec().unwrap();
    for (k, (x, found)) in dividends.into_iter().zip_eq(found).enumerate() {
        assert!(
            found.bits() == (x / divisors[k / 64]).bits(),
            "{x:e} / {:e} gives {found:e}",
            divisors[k / 64]
        );
    }
}
