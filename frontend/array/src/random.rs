//! Counter-based random numbers: Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
//! easy as 1, 2, 3" (2011).

use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::index::{self, Expr};
use fusewire_ir::{DType, Op};

use crate::lazy::Build;
use crate::{Array, Element, Float, Numeric, Operand, Sizes};

const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// In place of a distribution's tag, it gives the key for the streams of a stream.
const NESTING_TAG: u32 = u32::MAX;

/// The four random words for each counter and key.
pub fn philox(counter: [Array<u32>; 4], key: [Array<u32>; 2]) -> [Array<u32>; 4] {
    (0..10).fold(counter, |[a, b, c, d], round: u32| {
        let [key_a, key_b] =
            [0, 1].map(|word| &key[word] + Array::constant(KEY_STEPS[word].wrapping_mul(round)));
        let [(high_a, low_a), (high_c, low_c)] = [(a, 0), (c, 1)].map(|(word, which)| {
            let multiplier = Array::constant(MULTIPLIERS[which]);
            (word.binary::<u32>("philox", Op::MulHigh, &multiplier), word * multiplier)
        });
        [high_c ^ b ^ key_a, low_c, high_a ^ d ^ key_b, low_a]
    })
}

/// A source of random arrays. It has no state: an element depends only on the seed, the stream and its row-major
/// position, so the same call gives the same array, and uniform values have the same bits on every target.
///
/// ```
/// # use fusewire::prelude::*;
/// let random = Random::new(42);
/// let (x, y) = (random.stream(0).uniform::<f32>([100_000]), random.stream(1).uniform::<f32>([100_000]));
/// let pi = (&x * &x + &y * &y).le(1.0).cast::<f32>().mean(..) * 4.0;
/// assert!((pi.to_scalar()? - std::f32::consts::PI).abs() < 0.02);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Random {
    key: [Array<u32>; 2],
    stream: Option<Array<u32>>,
}

impl Random {
    /// Stream 0 of a seed.
    pub fn new(seed: u64) -> Random {
        Random { key: [seed as u32, (seed >> 32) as u32].map(Operand::into_array), stream: None }
    }

    /// An independent stream of the same seed. The number may be a loop's counter or a function's argument.
    /// A stream has streams of its own, as for each step of each worker.
    #[must_use]
    pub fn stream(&self, number: impl Operand<u32>) -> Random {
        let key = self.stream.as_ref().map_or(self.key.clone(), |outer| {
            let counter =
                [Array::constant(0), Array::constant(0), outer.clone(), Array::constant(NESTING_TAG)];
            let [low, high, ..] = philox(counter, self.key.clone());
            [low, high]
        });
        Random { key, stream: Some(number.into_array()) }
    }

    /// Each distribution has its own tag in the counter, so that they are independent of one another.
    #[track_caller]
    fn words(&self, (name, tag): (&'static str, u32), shape: Sizes) -> [Array<u32>; 4] {
        let mut b = Build::new(name);
        let shape = b.shape(shape);
        let mut counter = |high: bool| {
            let ty = Type { dtype: DType::U32, shape: shape.clone()? };
            let offset = index::flatten(&index::axes(ty.shape.len()), &ty.shape);
            // The high word would need 64-bit indices, so it is left out where it must be 0.
            let word = match ty.elements().as_constant() {
                _ if !high => offset,
                Some(elements) if elements > 1 << 32 => offset.div_floor(1 << 32),
                _ => b
                    .require(ty.elements(), 1 << 32, || {
                        "a traced function draws at most 2^32 numbers at once".into()
                    })
                    .map(|()| Expr::default())?,
            };
            b.operation(Operation::Position(word), &[], ty)
        };
        let [low, high] = [false, true].map(|high| Array::from_node(counter(high)));
        let stream = self.stream.clone().unwrap_or_else(|| 0.into_array());
        philox([low, high, stream, Array::constant(tag)], self.key.clone())
    }

    /// Words in which every bit is random.
    #[track_caller]
    pub fn bits(&self, shape: impl Into<Sizes>) -> Array<u32> {
        self.words(("bits", 0), shape.into())[0].clone()
    }

    /// Multiples of 2^-24, or of 2^-53 for `f64`, spread evenly from 0 up to but not including 1.
    #[track_caller]
    pub fn uniform<T: Element + Float>(&self, shape: impl Into<Sizes>) -> Array<T> {
        unit_interval(&self.words(("uniform", 1), shape.into())[..2])
    }

    /// Normal numbers with mean 0 and variance 1, by the method of Box and Muller.
    #[track_caller]
    pub fn normal<T: Element + Float>(&self, shape: impl Into<Sizes>) -> Array<T> {
        let words = self.words(("normal", 2), shape.into());
        let (radius, turn) =
            (Array::<T>::literal(1.0) - unit_interval::<T>(&words[..2]), unit_interval::<T>(&words[2..]));
        (radius.log() * Array::literal(-2.0)).sqrt() * (turn * Array::literal(std::f64::consts::TAU)).cos()
    }
}

/// Every step is exact.
fn unit_interval<T: Element + Float>(words: &[Array<u32>]) -> Array<T> {
    let top =
        |word: &Array<u32>, bits: u32| (word >> Array::constant(32 - bits)).bitcast::<i32>().cast::<T>();
    if T::DTYPE == DType::F32 {
        top(&words[0], 24) * Array::literal(0.5f64.powi(24))
    } else {
        top(&words[0], 27) * Array::literal(0.5f64.powi(27))
            + top(&words[1], 26) * Array::literal(0.5f64.powi(53))
    }
}
