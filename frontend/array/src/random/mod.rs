//! Counter-based random numbers: Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
//! easy as 1, 2, 3" (2011).
//!
//! This module has the streams. The distributions are library code over them, with a loop for each element where a
//! method rejects some of its trials.

mod choices;
mod continuous;
mod discrete;
mod draw;

use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::index::{self, Expr};
use fusewire_ir::{DType, Op};

use crate::lazy::{Build, build};
use crate::{Array, DynArray, Element, Float, Integer, Operand, Scalar, Sizes};

const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// A distribution's name, and a number under 127 that no other has. Seeded streams depend on that number.
type Tag = (&'static str, u32);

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

/// An integer of any type, in parts that every device can hold.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Words {
    pub low: Array<u32>,
    pub high: Array<u32>,
    /// This tells -1 from 2^64 - 1.
    pub negative: Array<bool>,
}

impl Words {
    #[track_caller]
    pub fn of<T: Integer>(number: impl Operand<T>) -> Words {
        let number: DynArray = build("Random", |b| {
            let node = b.operand(&number.into_array())?;
            b.ensure(node.ty.dtype.is_integer(), || format!("it needs an integer, not {}", node.ty.dtype))?;
            Ok(node)
        });
        // A plain number is split here, so that the device need not have its type.
        if let Some(whole) = number.plain_number().map(Scalar::to_int) {
            let [low, high] = [whole as u32, (whole >> 32) as u32].map(Operand::into_array);
            return Words { low, high, negative: (whole < 0).into_array() };
        }
        let dtype = number.dtype().unwrap_or(DType::U32);
        let negative =
            if dtype.is_signed() { number.lt(number.constant_like(0.0)) } else { Array::constant(false) };
        let high = if dtype.bits() > 32 {
            (&number >> number.constant_like(32.0)).cast()
        } else {
            negative.cast::<u32>() * Array::constant(u32::MAX)
        };
        Words { low: number.cast(), high, negative }
    }
}

/// A source of random arrays. It has no state: an element depends only on the seed, the stream and its row-major
/// position, so the same call gives the same array, and uniform values have the same bits on every target.
/// The other distributions differ between targets only as their maths functions do. Their parameters broadcast to the
/// shape, and evaluation fails if one is out of its range.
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
    stream: Option<Words>,
    /// The low and high words of the first element's position, unless that is 0.
    start: Option<[Array<u32>; 2]>,
}

impl Random {
    /// Stream 0 of a seed.
    pub fn new(seed: u64) -> Random {
        Random::from_seed(seed)
    }

    /// As [`Random::new`], for a seed of any integer type, which may be a function's argument.
    /// Evaluation fails if it is negative.
    #[track_caller]
    pub fn from_seed<T: Integer>(seed: impl Operand<T>) -> Random {
        Random::from_words(Words::of(seed.into_array().not_negative("a seed cannot be negative")), [])
    }

    /// The stream at the end of a path of stream numbers.
    #[doc(hidden)]
    pub fn from_words(seed: Words, path: impl IntoIterator<Item = Words>) -> Random {
        let root = Random { key: [seed.low, seed.high], stream: None, start: None };
        path.into_iter().fold(root, |outer, number| outer.inner(number))
    }

    /// An independent stream of the same seed. Each integer, of any type or sign, names its own, and may be a
    /// loop's counter or a function's argument. A stream has streams of its own, as for each step of each worker.
    #[must_use]
    #[track_caller]
    pub fn stream<T: Integer>(&self, number: impl Operand<T>) -> Random {
        self.inner(Words::of(number))
    }

    fn inner(&self, number: Words) -> Random {
        let key = self.stream.as_ref().map_or(self.key.clone(), |_| {
            let [low, high, ..] = self.block([Array::constant(0), Array::constant(0)], NESTING_TAG);
            [low, high]
        });
        Random { key, stream: Some(number), start: self.start.clone() }
    }

    /// The same source without its first `count` positions, so that a long sequence can be drawn in pieces.
    /// Evaluation fails if the count is negative.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let random = Random::new(1);
    /// assert_eq!(random.skip(7).bits([3]).to_vec()?, random.bits([10]).to_vec()?[7..]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn skip<T: Integer>(&self, count: impl Operand<T>) -> Random {
        self.skip_words(Words::of(count.into_array().not_negative("skip: the count cannot be negative")))
    }

    #[doc(hidden)]
    #[must_use]
    pub fn skip_words(&self, count: Words) -> Random {
        Random { start: Some(self.past_start([count.low, count.high])), ..self.clone() }
    }

    fn past_start(&self, [low, high]: [Array<u32>; 2]) -> [Array<u32>; 2] {
        let Some([start_low, start_high]) = &self.start else { return [low, high] };
        let sum = low + start_low;
        let carry = sum.lt(start_low).cast::<u32>();
        [sum, high + start_high + carry]
    }

    /// An independent source for a draw whose elements depend on one another, and which counts as one position.
    fn apart(&self, (_, tag): Tag) -> Random {
        let [low, high, ..] = self.block(self.past_start([0, 0].map(Array::constant)), tag);
        Random { key: [low, high], stream: None, start: None }
    }

    /// The four random words at a position of this stream.
    ///
    /// The stream's low word has a word of the counter to itself. Its other 33 bits go where the counter has room:
    /// a position is under 2^56, and tags differ in their lowest 7 bits. So no two streams share a counter.
    fn block(&self, [low, high]: [Array<u32>; 2], tag: u32) -> [Array<u32>; 4] {
        let tag = Array::constant(tag);
        let counter = match &self.stream {
            None => [low, high, 0.into_array(), tag],
            Some(stream) => {
                let beside_position = &stream.high & Array::constant(0xFF00_0000);
                let beside_tag = (&stream.high << Array::constant(8))
                    | (stream.negative.cast::<u32>() << Array::constant(7));
                [low, high | beside_position, stream.low.clone(), tag ^ beside_tag]
            }
        };
        philox(counter, self.key.clone())
    }

    /// Each distribution has its own tag in the counter, so that they are independent of one another.
    #[track_caller]
    fn words(&self, (name, tag): Tag, shape: Sizes) -> [Array<u32>; 4] {
        self.block(self.positions(name, shape), tag)
    }

    /// The low and high words of each element's position in the stream.
    #[track_caller]
    fn positions(&self, name: &'static str, shape: Sizes) -> [Array<u32>; 2] {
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
        self.past_start([false, true].map(|high| Array::from_node(counter(high))))
    }

    /// Words in which every bit is random.
    #[track_caller]
    pub fn bits(&self, shape: impl Into<Sizes>) -> Array<u32> {
        self.words(("bits", 0), shape.into())[0].clone()
    }

    /// Multiples of 2^-p, where the type has p significant bits, spread evenly from 0 up to but not including 1.
    #[track_caller]
    pub fn uniform<T: Element + Float>(&self, shape: impl Into<Sizes>) -> Array<T> {
        unit_interval(&self.words(("uniform", 1), shape.into())[..2], T::DTYPE).typed()
    }

    /// Normal numbers with mean 0 and variance 1, by the method of Box and Muller.
    #[track_caller]
    pub fn normal<T: Element + Float>(&self, shape: impl Into<Sizes>) -> Array<T> {
        if T::DTYPE.is_half() {
            return self.normal::<f32>(shape).cast();
        }
        let words = self.words(("normal", 2), shape.into());
        let [first, second] = [&words[..2], &words[2..]].map(|words| unit_interval(words, T::DTYPE));
        box_muller(&first, &second).typed()
    }
}

/// A normal number from two uniform ones that are under 1.
fn box_muller(first: &DynArray, second: &DynArray) -> DynArray {
    let number = |value| first.constant_like(value);
    ((number(1.0) - first).log() * number(-2.0)).sqrt() * (second * number(std::f64::consts::TAU)).cos()
}

/// Every step is exact. Only `f64` needs a second word.
fn unit_interval(words: &[Array<u32>], dtype: DType) -> DynArray {
    let top = |word: &Array<u32>, bits: u32, exponent: i32| {
        let whole = (word >> Array::constant(32 - bits)).bitcast::<i32>().cast_to(dtype);
        &whole * whole.constant_like(0.5f64.powi(exponent))
    };
    match dtype {
        DType::BF16 => top(&words[0], 8, 8),
        DType::F16 => top(&words[0], 11, 11),
        DType::F32 => top(&words[0], 24, 24),
        _ => top(&words[0], 27, 27) + top(&words[1], 26, 53),
    }
}
