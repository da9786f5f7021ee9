//! What the distributions are made of: any number of independent uniform numbers for each element, and rejection.

use fusewire_ir::{DType, Scalar};

use super::{Random, Tag, box_muller, philox, unit_interval};
use crate::lazy::{Scope, build};
use crate::{Array, DynArray, Float, Kind, Sizes, while_each};

/// Every method accepts a fifth of its trials or more, so under one element in 2^60 meets this bound.
const MAX_TRIALS: i32 = 192;

/// The rules that a distribution's parameters must meet.
pub(super) struct Rules {
    name: &'static str,
    rules: Vec<(Array<bool>, String)>,
}

impl Rules {
    pub fn new((name, _): Tag) -> Rules {
        Rules { name, rules: Vec::new() }
    }

    pub fn require(&mut self, holds: Array<bool>, rule: &str) {
        self.rules.push((holds, format!("{}: {rule}", self.name)));
    }

    /// NaN passes, as it does in NumPy.
    pub fn positive(&mut self, parameter: &DynArray, what: &str) {
        self.require(!parameter.le(parameter.constant_like(0.0)), &format!("{what} must be positive"));
    }

    /// NaN passes.
    pub fn not_negative(&mut self, parameter: &DynArray, what: &str) {
        self.require(!parameter.lt(parameter.constant_like(0.0)), &format!("{what} cannot be negative"));
    }

    /// The same array, whose evaluation fails if a rule is broken. A combiner or a kernel cannot fail, so what one
    /// computes is not checked.
    pub fn on<T: Kind>(&self, result: Array<T>) -> Array<T> {
        let checkable = self
            .rules
            .iter()
            .filter(|(holds, _)| holds.node().ok().is_none_or(|node| Scope::allows_check_on(node)));
        checkable.fold(result, |result, (holds, rule)| result.ensure(holds, rule))
    }
}

/// One draw of an array. Each method that takes it mutably uses random bits that no other call does.
pub(super) struct Draw {
    pub rules: Rules,
    /// It is the distribution's own, which leaves two words of the counter free: for a trial, and for a part.
    key: [Array<u32>; 2],
    positions: [Array<u32>; 2],
    /// `f32` or `f64`.
    dtype: DType,
    parts: u32,
}

/// The random bits of one element, for one trial.
pub(super) struct Trial {
    words: [Array<u32>; 4],
    dtype: DType,
}

impl Trial {
    /// Odd multiples of the type's step, so that neither 0 nor 1 occurs, and `1 - u` is as likely as `u`.
    fn open_interval(&self, first: &Array<u32>, second: &Array<u32>) -> DynArray {
        let words = match self.dtype {
            DType::F32 => [first | Array::constant(1 << 8), second.clone()],
            _ => [first.clone(), second | Array::constant(1 << 6)],
        };
        unit_interval(&words, self.dtype)
    }

    /// Two independent numbers between 0 and 1.
    pub fn uniforms(&self) -> [DynArray; 2] {
        let [a, b, c, d] = &self.words;
        [self.open_interval(a, b), self.open_interval(c, d)]
    }

    /// A normal number, and an independent uniform one of at most 32 bits.
    pub fn normal_and_uniform(&self) -> [DynArray; 2] {
        let [a, b, c, d] = &self.words;
        let short = |word: &Array<u32>| self.open_interval(word, &(word << Array::constant(27)));
        [box_muller(&self.open_interval(a, b), &short(c)), short(d)]
    }
}

impl Draw {
    pub fn number(&self, value: f64) -> DynArray {
        Array::constant(Scalar::from_float(self.dtype, value))
    }

    /// The value for `f32` or the one for `f64`.
    pub fn by_precision(&self, single: f64, double: f64) -> DynArray {
        self.number(if self.dtype == DType::F32 { single } else { double })
    }

    pub fn real(&self, whole: &DynArray) -> DynArray {
        whole.cast_to(self.dtype)
    }

    fn bits(&self, trial: &Array<u32>) -> Trial {
        let [low, high] = self.positions.clone();
        let words = philox([low, high, trial.clone(), Array::constant(self.parts)], self.key.clone());
        Trial { words, dtype: self.dtype }
    }

    /// Bits for a method that rejects nothing.
    pub fn trial(&mut self) -> Trial {
        self.parts += 1;
        self.bits(&Array::constant(0))
    }

    /// Between 0 and 1, and never either.
    pub fn uniform(&mut self) -> DynArray {
        let [first, _] = self.trial().uniforms();
        first
    }

    pub fn exponential(&mut self) -> DynArray {
        -self.uniform().log()
    }

    pub fn normal(&mut self) -> DynArray {
        let [first, second] = self.trial().uniforms();
        box_muller(&first, &second)
    }

    /// For each element that is wanted, the first proposal that is accepted. The others get 0, and make no trial.
    pub fn first_accepted(
        &mut self,
        is_wanted: Array<bool>,
        propose: impl FnOnce(Trial) -> (DynArray, Array<bool>),
    ) -> DynArray {
        self.parts += 1;
        let initial = (Array::<u32>::constant(0), self.number(0.0), is_wanted);
        let (_, accepted, _) = while_each(
            Array::constant(MAX_TRIALS),
            initial,
            |(_, _, goes_on)| goes_on.clone(),
            |(trial, _, _)| {
                let (proposal, is_accepted) = propose(self.bits(trial));
                (trial + Array::constant(1), proposal, !is_accepted)
            },
        );
        accepted
    }
}

impl Random {
    /// Runs a method in a float type, or in `f32` for a half.
    #[track_caller]
    pub(super) fn draw(
        &self,
        tag: Tag,
        shape: Sizes,
        dtype: DType,
        method: impl FnOnce(&mut Draw) -> DynArray,
    ) -> DynArray {
        let [low, high, ..] = self.block([0, 0].map(Array::constant), tag.1);
        let positions = self.positions(tag.0, shape.clone());
        let mut draw =
            Draw { rules: Rules::new(tag), key: [low, high], positions, dtype: dtype.widened(), parts: 0 };
        let result = method(&mut draw).broadcast_to(shape);
        draw.rules.on(result)
    }

    /// As [`Random::draw`], for a method that takes floats and gives floats of their type.
    #[track_caller]
    pub(super) fn floats<T: Float, const N: usize>(
        &self,
        tag: Tag,
        shape: impl Into<Sizes>,
        parameters: [Array<T>; N],
        method: fn(&mut Draw, [DynArray; N]) -> DynArray,
    ) -> Array<T> {
        let dtype = float_type(parameters.first());
        let parameters = parameters.map(|parameter| widened(tag, &parameter));
        self.draw(tag, shape.into(), dtype, |draw| method(draw, parameters)).cast_to(dtype).typed()
    }
}

/// That of `T`, or of the parameter. If that is no float, [`widened`] gives the error.
pub(super) fn float_type<T: Float>(parameter: Option<&Array<T>>) -> DType {
    let own = T::STATIC_DTYPE.or_else(|| parameter?.dtype().ok());
    own.filter(|dtype| dtype.is_float()).unwrap_or(DType::F32)
}

#[track_caller]
pub(super) fn widened<T: Float>((name, _): Tag, parameter: &Array<T>) -> DynArray {
    build(name, |b| {
        let node = b.float_operand(parameter)?;
        b.widened(node)
    })
}

/// The parameter, or an error if it is not of integers.
#[track_caller]
pub(super) fn whole<T: Kind>((name, _): Tag, parameter: &Array<T>) -> DynArray {
    build(name, |b| {
        let node = b.operand(parameter)?;
        b.ensure(node.ty.dtype.is_integer(), || format!("it needs an integer, not {}", node.ty.dtype))?;
        Ok(node)
    })
}
