//! Turns a case into a well-typed program, through the public array API.

mod case;
mod collective;
mod composite;
mod erased;
mod idioms;
mod kernels;
mod library;
mod loops;
mod pieces;
mod recipes;
mod smooth;
mod updates;
mod values;
mod views;

use std::collections::VecDeque;
use std::ops::{Deref, RangeInclusive};

pub(crate) use case::{Case, SHORT, cases, shapes, steps};
pub(crate) use erased::uses as uses_of_erased_types;
use erased::{ERASED_RECIPES, Role};
use fastrand::Rng;
use fusewire::ir::{Capabilities, Family};
use fusewire::{Array, DType, DynArray, Edge, Function, Operand, Result, Scalar};
use idioms::IDIOMS;
use recipes::{ARRAY_RECIPES, ELEMENT_RECIPES, Recipe};
use smooth::{SMOOTH_ARRAY_RECIPES, SMOOTH_ELEMENT_RECIPES};
pub(crate) use values::{Flavour, Input, Steered, array_of, stored_elements, stored_shape};

/// Every real device allows a tile of this many work-items.
const MAX_TILE: usize = 256;

/// The names of the operations that programs are made of.
pub(crate) fn operations() -> impl Iterator<Item = &'static str> {
    [ELEMENT_RECIPES, ARRAY_RECIPES, ERASED_RECIPES, IDIOMS].into_iter().flatten().map(|&(name, ..)| name)
}

/// The names of those that only programs for differentiating have.
pub(crate) fn smooth_operations() -> impl Iterator<Item = &'static str> {
    SMOOTH_ELEMENT_RECIPES.iter().chain(SMOOTH_ARRAY_RECIPES).map(|&(name, ..)| name)
}

pub(crate) struct Generated {
    pub outputs: Vec<DynArray>,
    pub inputs: Vec<Input>,
    pub operations: Vec<&'static str>,
    observations: VecDeque<Observation>,
}

/// The type and shape of a result that was kept.
type Observation = Option<(DType, Vec<usize>)>;

impl Generated {
    pub fn new(case: &Case, capabilities: &Capabilities) -> Generated {
        Generator::new(case, capabilities, None).run()
    }

    /// The outputs of the same program for other inputs, which may be stand-ins.
    pub fn replay(&self, case: &Case, capabilities: &Capabilities, inputs: &[DynArray]) -> Vec<DynArray> {
        let replay = Replay { inputs: inputs.to_vec().into(), observations: self.observations.clone() };
        Generator::new(case, capabilities, Some(replay)).run().outputs
    }
}

/// Traces a function at other sizes than those of its inputs.
pub(crate) fn trace_at_other_sizes(
    inputs: &[DynArray],
    body: impl FnOnce(&[DynArray]) -> Vec<DynArray>,
) -> Result<Function> {
    let example = |input: &DynArray| {
        let other = |extent| if extent == 1 { 1 } else { extent + 2 };
        let shape: Vec<usize> = input.shape()?.into_iter().map(other).collect();
        Ok(DynArray::full(shape, Scalar::zero(input.dtype()?)))
    };
    let examples = inputs.iter().map(example).collect::<Result<Vec<_>>>()?;
    Function::trace(&examples[..], |inputs| body(&inputs))
}

/// A traced program cannot read its sizes, so it makes its choices from what the plain program saw.
struct Replay {
    inputs: VecDeque<DynArray>,
    observations: VecDeque<Observation>,
}

/// An array that later steps may use.
#[derive(Clone)]
struct Value {
    array: DynArray,
    dtype: DType,
    /// In scalar code it is empty.
    shape: Vec<usize>,
}

impl Deref for Value {
    type Target = DynArray;
    fn deref(&self) -> &DynArray {
        &self.array
    }
}

impl Value {
    /// One element in scalar code.
    fn element(array: &DynArray, dtype: DType) -> Value {
        Value { array: array.cast_if_needed(dtype), dtype, shape: Vec::new() }
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn cast(&self, dtype: DType) -> Value {
        Value { array: self.array.cast_if_needed(dtype), dtype, shape: self.shape.clone() }
    }

    fn broadcasts_to(&self, shape: &[usize]) -> bool {
        let aligned = self.shape.iter().rev().zip(shape.iter().rev());
        self.shape.len() <= shape.len() && aligned.into_iter().all(|(own, wanted)| own == wanted || *own == 1)
    }
}

trait CastIfNeeded {
    fn cast_if_needed(&self, dtype: DType) -> DynArray;
}

impl CastIfNeeded for DynArray {
    fn cast_if_needed(&self, dtype: DType) -> DynArray {
        if self.dtype() == Ok(dtype) { self.clone() } else { self.cast_to(dtype) }
    }
}

/// A class of element types.
type Class = fn(DType) -> bool;

const ANY: Class = |_| true;
const ARITHMETIC: Class = |dtype| dtype != DType::Bool;
const NUMBER: Class = |dtype| dtype.is_integer() || dtype.is_float();
const INEXACT: Class = DType::is_inexact;
const COMPLEX: Class = DType::is_complex;
const ERASED: Class = |dtype| !dtype.is_plain();
const FLOAT: Class = DType::is_float;
const INTEGER: Class = DType::is_integer;
const BITS: Class = |dtype| !dtype.is_inexact();
const BOOL: Class = |dtype| dtype == DType::Bool;

/// The state of a program that is being written. Recipes draw their operands and arguments from it.
struct Generator<'a> {
    case: &'a Case,
    capabilities: &'a Capabilities,
    rng: Rng,
    /// Each value, and whether it has been used.
    pool: Vec<(Value, bool)>,
    /// In scalar code, the whole arrays that it may gather from.
    tables: Option<Vec<Value>>,
    /// How many closures this is inside.
    depth: usize,
    program: Generated,
    replay: Option<Replay>,
}

impl<'a> Generator<'a> {
    fn new(case: &'a Case, capabilities: &'a Capabilities, replay: Option<Replay>) -> Generator<'a> {
        let (outputs, inputs, operations, observations) = Default::default();
        let program = Generated { outputs, inputs, operations, observations };
        let rng = Rng::with_seed(0);
        Generator { case, capabilities, rng, pool: Vec::new(), tables: None, depth: 0, program, replay }
    }

    /// The most work-items in a tile of a user's kernel.
    fn max_tile(&self) -> usize {
        let on_gpu = self.capabilities.family == Family::Gpu;
        if on_gpu { MAX_TILE.min(self.capabilities.max_group_size as usize) } else { MAX_TILE }
    }

    /// Whether a shape may depend on the data here.
    fn may_count(&self) -> bool {
        self.depth == 0 && !self.case.batched
    }

    fn run(mut self) -> Generated {
        let mut shown = Vec::new();
        for step in &self.case.steps {
            self.rng.seed(step.seed);
            if self.step().is_some() && step.shown {
                shown.push(self.pool.len() - 1);
            }
        }
        for (index, (value, used)) in std::mem::take(&mut self.pool).into_iter().enumerate() {
            if !used || shown.contains(&index) {
                self.note_use(value.dtype, Role::Output);
                self.program.outputs.push(value.array);
            }
        }
        self.program
    }

    /// Applies a random recipe, unless the few that it tries all turn out ill-formed or too large.
    fn step(&mut self) -> Option<Value> {
        let large = self.case.shape.iter().product::<usize>() > 12_000;
        (0..4).find_map(|_| {
            let (smooth, has_arrays) = (self.case.smooth, self.tables.is_none());
            if smooth && has_arrays && self.case.operation.is_some() && self.one_in(12) {
                return self.attempt("added operation", |g| Some(g.case.operation?(&g.along(INEXACT).0)));
            }
            let recipes = match self.tables.is_some() || self.one_in(if large { 10 } else { 2 }) {
                _ if self.case.idiom => IDIOMS,
                _ if self.case.erased && self.one_in(4) => ERASED_RECIPES,
                true if smooth && self.one_in(7) => SMOOTH_ELEMENT_RECIPES,
                false if smooth && self.one_in(3) => SMOOTH_ARRAY_RECIPES,
                true => ELEMENT_RECIPES,
                false => ARRAY_RECIPES,
            };
            let mut ticket = self.below(recipes.iter().map(|&(_, weight, _)| weight).sum());
            let &(name, _, recipe) = recipes.iter().find(|&&(_, weight, _)| {
                let won = ticket < weight;
                ticket = ticket.wrapping_sub(weight);
                won
            })?;
            self.attempt(name, if smooth { smooth::adapted(name, recipe) } else { recipe })
        })
    }

    fn attempt(&mut self, name: &'static str, recipe: Recipe) -> Option<Value> {
        let before = (self.pool.clone(), self.program.operations.len());
        let Some(value) = recipe(self).and_then(|array| self.keep(array)) else {
            self.pool = before.0;
            self.program.operations.truncate(before.1);
            return None;
        };
        self.program.operations.push(name);
        Some(value)
    }

    /// Finds an array's type and shape, unless it is ill-formed, too large, or too wild to differentiate.
    fn observe(&mut self, array: DynArray) -> Option<Value> {
        let observation = match &mut self.replay {
            Some(replay) => replay.observations.pop_front().expect("a replay makes the same choices"),
            None => {
                let usual = self.case.shape.iter().product::<usize>().max(2000) * 2;
                let limit = if self.case.idiom { usize::MAX } else { usual };
                let seen = array.dtype().ok().zip(array.shape().ok());
                let seen =
                    seen.filter(|(_, shape)| shape.iter().product::<usize>() <= limit && shape.len() <= 6);
                // Inside a closure it has no values yet.
                let seen =
                    seen.filter(|_| !self.case.smooth || self.depth > 0 || smooth::is_moderate(&array));
                self.program.observations.push_back(seen.clone());
                seen
            }
        };
        let (dtype, shape) = observation?;
        Some(Value { array, dtype, shape: if self.tables.is_some() { Vec::new() } else { shape } })
    }

    /// Adds a result to the pool.
    fn keep(&mut self, array: DynArray) -> Option<Value> {
        let value =
            self.observe(if self.case.smooth { smooth::with_small_integers(array) } else { array })?;
        self.pool.push((value.clone(), false));
        Some(value)
    }

    /// Adds all but the last of several results to the pool, and gives that one.
    fn keep_all(&mut self, mut arrays: Vec<DynArray>) -> Option<DynArray> {
        let last = arrays.pop();
        for array in arrays {
            // An unused result of a node takes other paths through the compiler.
            if !self.one_in(4) {
                self.keep(array)?;
            }
        }
        last
    }

    /// Writes the body of a closure, whose values do not outlive it.
    fn inside<R>(&mut self, arguments: Vec<Value>, body: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.pool.len();
        self.pool.extend(arguments.into_iter().map(|argument| (argument, false)));
        self.depth += 1;
        let result = body(self);
        self.depth -= 1;
        self.pool.truncate(outer);
        result
    }

    /// The same for scalar code, in which the arrays so far can only be gathered from.
    fn scalar_code<R>(&mut self, arguments: Vec<Value>, body: impl FnOnce(&mut Self) -> R) -> R {
        if self.tables.is_some() {
            return self.inside(arguments, body);
        }
        let arrays = std::mem::take(&mut self.pool);
        self.tables = Some(arrays.iter().map(|(value, _)| value.clone()).collect());
        let result = self.inside(arguments, body);
        (self.pool, self.tables) = (arrays, None);
        result
    }

    fn steps(&mut self, most: usize) {
        for _ in 0..=self.below(most) {
            self.step();
        }
    }

    fn below(&mut self, limit: usize) -> usize {
        self.rng.usize(..limit.max(1))
    }

    fn within(&mut self, range: RangeInclusive<isize>) -> isize {
        self.rng.isize(range)
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    fn dtype(&mut self, class: Class) -> DType {
        if self.case.erased {
            let options: Vec<DType> =
                erased::types(&self.capabilities.types).filter(|&dtype| class(dtype)).collect();
            let has_plain = DType::PLAIN.iter().any(|&dtype| class(dtype));
            if !(options.is_empty() || (has_plain && self.one_in(4))) {
                return self.pick(&options);
            }
        }
        let types = self.capabilities.types.iter().copied();
        let floats: Vec<DType> = types.filter(|&dtype| FLOAT(dtype) && class(dtype)).collect();
        if self.case.smooth && !floats.is_empty() && !self.one_in(4) {
            return self.pick(&floats);
        }
        let favoured = [DType::F32, DType::F32, DType::F32, DType::I32, DType::I32, DType::F64];
        let offered = self
            .capabilities
            .types
            .iter()
            .chain(favoured.iter().filter(|dtype| self.capabilities.types.contains(dtype)));
        let options: Vec<DType> = offered.copied().filter(|&dtype| class(dtype)).collect();
        self.pick(&options)
    }

    fn scalar(&mut self, dtype: DType) -> Scalar {
        let flavour = self.pick(&[Flavour::Whole(-2, 9), Flavour::Moderate, Flavour::Edges(1)]);
        let is_wild = self.case.smooth && !matches!(flavour, Flavour::Whole(..));
        (if is_wild { smooth::tamed(flavour, dtype) } else { flavour }).element(&mut self.rng, dtype)
    }

    /// One value, as a literal, a constant or a parameter.
    fn single(&mut self, value: Scalar) -> DynArray {
        self.pick(&[Operand::into_array, DynArray::constant, DynArray::scalar])(value)
    }

    fn input_of(&mut self, flavour: Flavour, dtype: DType, shape: &[usize]) -> Value {
        self.note_use(dtype, Role::Input);
        let mut rng = self.rng.fork();
        let array = match &mut self.replay {
            Some(replay) => replay.inputs.pop_front().expect("a replay makes the same choices"),
            None => {
                let flavour = if self.case.smooth { smooth::tamed(flavour, dtype) } else { flavour };
                self.program.inputs.push_mut(Input::random(&mut rng, flavour, dtype, shape)).array.clone()
            }
        };
        Value { array, dtype, shape: shape.to_vec() }
    }

    /// Work that a new input of integers up to `most` decides. It is an output, so that a batch cannot leave it out.
    fn steered(
        &mut self,
        (what, most, shape): (Steered, i64, &[usize]),
        work: impl FnOnce(&mut Self, Array<i32>) -> DynArray,
    ) -> DynArray {
        let input = self.input_of(Flavour::Whole(0, most), DType::I32, shape).typed::<i32>();
        if self.replay.is_none() {
            self.program.inputs.last_mut().expect("it has just been added").steers = Some(what);
        }
        let result = work(self, input);
        self.program.outputs.push(result.clone());
        result
    }

    /// A new input, or in scalar code a constant.
    fn input(&mut self, dtype: DType, shape: &[usize]) -> Value {
        if self.tables.is_some() {
            let value = self.scalar(dtype);
            return Value::element(&self.single(value), dtype);
        }
        let flavour = Flavour::any(&mut self.rng, shape.iter().product());
        let input = self.input_of(flavour, dtype, shape);
        if self.depth == 0 {
            self.pool.push((input.clone(), true));
        }
        input
    }

    /// A value from the pool, more likely a recent one.
    fn reuse(&mut self, suits: impl Fn(&Value) -> bool) -> Option<Value> {
        let options: Vec<usize> = (0..self.pool.len()).rev().filter(|&at| suits(&self.pool[at].0)).collect();
        // A fork draws the same from the step's generator whatever the pool holds, which helps shrinking.
        let mut rng = self.rng.fork();
        let place = if rng.bool() { 0 } else { rng.usize(..options.len().max(1)) };
        let (value, used) = &mut self.pool[*options.get(place)?];
        let (value, is_first_use) = (value.clone(), !std::mem::replace(used, true));
        // An input counts as used from the start.
        if is_first_use && self.depth == 0 {
            self.note_use(value.dtype, Role::Intermediate);
        }
        Some(value)
    }

    /// An operand of a class of types.
    fn of(&mut self, class: Class) -> Value {
        let (dtype, convert, fresh) = (self.dtype(class), self.one_in(3), self.one_in(8));
        match self.reuse(|value| !fresh && (convert || class(value.dtype))) {
            Some(value) if class(value.dtype) => value,
            Some(value) => value.cast(dtype),
            None => self.input(dtype, &self.case.shape),
        }
    }

    /// An operand of a class, with at least one axis, and one of its axes.
    fn along(&mut self, class: Class) -> (Value, isize) {
        let mut value = self.of(class);
        if value.shape.is_empty() {
            value = self.input(value.dtype, &self.case.shape);
        }
        let axis = self.axis(&value);
        (value, axis)
    }

    /// An axis, more likely the longest, and sometimes counted from the end.
    fn axis(&mut self, value: &Value) -> isize {
        let rank = value.shape.len();
        let longest = (0..rank).max_by_key(|&axis| value.shape[axis]).filter(|_| self.one_in(3));
        let axis = longest.unwrap_or(self.below(rank));
        axis as isize - if self.one_in(4) { rank as isize } else { 0 }
    }

    fn axes(&mut self, value: &Value) -> Vec<isize> {
        match self.below(3) {
            0 if !value.shape.is_empty() => vec![self.axis(value)],
            1 => (0..value.shape.len() as isize).collect(),
            _ => (0..value.shape.len() as isize).filter(|_| !self.one_in(3)).collect(),
        }
    }

    /// A shape that broadcasts to this one.
    fn narrowed(&mut self, shape: &[usize]) -> Vec<usize> {
        if !self.one_in(3) {
            return shape.to_vec();
        }
        let dropped = self.below(shape.len());
        shape[dropped..].iter().map(|&extent| if self.one_in(3) { 1 } else { extent }).collect()
    }

    /// An operand of this type that broadcasts to a shape.
    fn like(&mut self, shape: &[usize], dtype: DType) -> DynArray {
        let (choice, convert) = (self.below(8), self.one_in(3));
        let suits =
            |value: &Value| choice > 3 && value.broadcasts_to(shape) && (convert || value.dtype == dtype);
        match self.reuse(suits) {
            Some(value) => value.cast(dtype).array,
            None if choice < 2 => {
                let value = self.scalar(dtype);
                self.single(value)
            }
            None => {
                let shape = self.narrowed(shape);
                self.input(dtype, &shape).array
            }
        }
    }

    fn mask(&mut self, shape: &[usize]) -> Array<bool> {
        self.like(shape, DType::Bool).typed()
    }

    fn edge(&mut self, dtype: DType) -> Edge<Scalar> {
        let constant = Edge::Constant(self.scalar(dtype));
        let edge = self.pick(&[Edge::Clamp, Edge::Wrap, Edge::Mirror, constant]);
        if self.one_in(12) { Edge::Error } else { edge }
    }

    /// Indices of any integer type into an axis, over a shape. Unless `inside`, some may be out of range.
    fn indices(&mut self, shape: &[usize], extent: usize, inside: bool) -> DynArray {
        let (dtype, last) = (self.dtype(INTEGER), extent.max(1) as i64 - 1);
        let last = last.min(Scalar::highest(dtype).to_int().min(i64::MAX.into()) as i64);
        match self.below(6) {
            0 => self.like(shape, dtype),
            choice if choice == 1 || self.tables.is_some() => {
                let period = Scalar::from_int(dtype, i128::from(last) + 1);
                let index = self.like(shape, dtype).floor_mod(period);
                if inside { index } else { index - Scalar::from_int(dtype, self.within(-2..=2) as i128) }
            }
            choice => {
                let margin = if inside { 0 } else { 2 + last / 8 };
                let flavour = match choice {
                    2 => Flavour::Whole(0, last.min(2)),
                    _ => Flavour::Whole(-margin, last + margin),
                };
                let shape = self.narrowed(shape);
                self.input_of(flavour, dtype, &shape).array
            }
        }
    }

    fn unary(&mut self, class: Class, operation: impl Fn(&DynArray) -> DynArray) -> Option<DynArray> {
        Some(operation(&self.of(class)))
    }

    fn binary(&mut self, class: Class, operation: fn(&DynArray, DynArray) -> DynArray) -> Option<DynArray> {
        let first = self.of(class);
        let second = self.like(&first.shape, first.dtype);
        Some(if self.one_in(3) { operation(&second, first.array) } else { operation(&first, second) })
    }

    fn over_axis(&mut self, class: Class, operation: fn(&DynArray, isize) -> DynArray) -> Option<DynArray> {
        let (value, axis) = self.along(class);
        Some(operation(&value, axis))
    }

    fn over_axes(
        &mut self,
        class: Class,
        operation: fn(&DynArray, Vec<isize>) -> DynArray,
    ) -> Option<DynArray> {
        let value = self.of(class);
        let axes = self.axes(&value);
        Some(operation(&value, axes))
    }
}

/// The extent of an axis that may be counted from the end.
fn extent_of(value: &Value, axis: isize) -> usize {
    value.shape[axis.rem_euclid(value.shape.len() as isize) as usize]
}
