//! Supplies the 64-bit types from 32-bit words, on a device that lacks them.
//!
//! A value becomes its low word and its high word, and so does an element in memory, whose bytes stay as they are. The
//! arithmetic of `f64` is IEEE's, subnormals and fused multiply-adds included, so the maths functions keep their bits.

mod arithmetic;
mod casts;
mod exact;
mod functions;
mod fused;
mod integers;
mod layout;
mod operations;
mod order;
mod singles;
mod words;

use std::borrow::Cow;

use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

pub(crate) use self::exact::make_floats_exact;
pub use self::exact::{Flaws, FloatFlaws};
use crate::kernel::{Address, AtomicOp, Block, Builder, Inst, Kernel, Loop, Source, Value};
use crate::{DType, Op, Scalar};

/// The types that are made of words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Emulated {
    /// None.
    #[default]
    Nothing,
    /// `f64`.
    Doubles,
    /// `f64`, `i64` and `u64`. A machine's own `f64` is of no use without integers that hold its bits.
    AllWide,
}

impl Emulated {
    /// The types.
    pub fn types(self) -> &'static [DType] {
        match self {
            Emulated::Nothing => &[],
            Emulated::Doubles => &[DType::F64],
            Emulated::AllWide => &[DType::I64, DType::U64, DType::F64],
        }
    }

    /// Whether a type is among them.
    pub fn includes(self, dtype: DType) -> bool {
        self.types().contains(&dtype)
    }

    /// What a launch passes for these scalars: an emulated one is its low word and then its high word.
    pub fn arguments(self, scalars: &[Scalar]) -> Cow<'_, [Scalar]> {
        let parts = |&scalar: &Scalar| match self.includes(scalar.dtype()) {
            true => words_of(scalar).into(),
            false => SmallVec::<[Scalar; 2]>::from_elem(scalar, 1),
        };
        if self == Emulated::Nothing { scalars.into() } else { scalars.iter().flat_map(parts).collect() }
    }

    /// How many values stand for one of a type, and the type of each.
    fn parts(self, dtype: DType) -> (usize, DType) {
        if self.includes(dtype) { (2, DType::U32) } else { (1, dtype) }
    }
}

fn words_of(scalar: Scalar) -> [Scalar; 2] {
    [0, 32].map(|shift| ((scalar.bits() >> shift) as u32).into())
}

/// What stands for one value: itself, or its two words.
type Held = SmallVec<[Value; 2]>;

/// Gives a kernel without those types, which may [call](Inst::Call) functions. It takes other
/// [arguments](Emulated::arguments).
///
/// The kernel must have been through [`serialise_lanes`](super::serialise_lanes) and
/// [`expand_arithmetic`](super::expand_arithmetic), and have no atomic of such a type. If `i64` is among them, its buffers
/// must have under 2^31 bytes, and its launches under 2^32 groups.
pub fn emulate_wide_types(kernel: &Kernel, emulated: Emulated) -> Kernel {
    let index_type = if emulated.includes(kernel.index_type) { DType::I32 } else { kernel.index_type };
    let mut b = Builder::new(index_type, kernel.group_size);
    if kernel.barriers_order_buffers {
        b.let_barriers_order_buffers();
    }
    for binding in &kernel.buffers {
        b.buffer(emulated.parts(binding.dtype).1, binding.writable);
    }
    for array in &kernel.shared {
        let (count, dtype) = emulated.parts(array.dtype);
        b.shared(dtype, array.len * count as u32);
    }
    let arguments = kernel.scalars.iter().map(|&dtype| {
        let (count, dtype) = emulated.parts(dtype);
        (0..count).map(|_| b.argument(dtype)).collect()
    });
    let (arguments, held) = (arguments.collect(), vec![Held::new(); kernel.types.len()]);
    Emulator { kernel, emulated, arguments, held }.block(&mut b, &kernel.body);
    b.finish()
}

struct Emulator<'a> {
    kernel: &'a Kernel,
    emulated: Emulated,
    arguments: Vec<Held>,
    /// For each of the old kernel's values.
    held: Vec<Held>,
}

impl Emulator<'_> {
    fn is_emulated(&self, value: Value) -> bool {
        self.emulated.includes(self.kernel.type_of(value))
    }

    /// What stands for a value, or its low word.
    fn first(&self, value: Value) -> Value {
        self.held[value.index()][0]
    }

    fn all(&self, values: impl IntoIterator<Item = Value>) -> Vec<Value> {
        values.into_iter().flat_map(|value| self.held[value.index()].iter().copied()).collect()
    }

    /// Deals new values out to the old ones that they stand for.
    fn bind(&mut self, old: impl IntoIterator<Item = Value>, new: &[Value]) {
        let mut new = new.iter().copied();
        for value in old {
            self.held[value.index()] =
                new.by_ref().take(self.emulated.parts(self.kernel.type_of(value)).0).collect();
        }
    }

    fn block(&mut self, b: &mut Builder, block: &Block) {
        for inst in block {
            let results = self.inst(b, inst);
            self.bind(inst.results(), &results);
        }
    }

    fn inst(&mut self, b: &mut Builder, inst: &Inst) -> Vec<Value> {
        match inst {
            Inst::Define { result, source } => return self.define(b, *source, *result).into_vec(),
            Inst::Apply { result, op, args }
                if args.iter().chain([result]).any(|&it| self.is_emulated(it)) =>
            {
                let held = args.iter().map(|arg| self.held[arg.index()].clone()).collect_vec();
                let dtype = self.kernel.type_of(args[args.len() - 1]);
                return operations::apply(b, self.emulated, *op, dtype, &held).into_vec();
            }
            Inst::Apply { op, args, .. } => return vec![b.apply(*op, &self.all(args.iter().copied()))],
            Inst::Load { results, at } => {
                let accesses = self.accesses(b, at, results.len());
                return accesses.into_iter().flat_map(|(at, count)| b.load_several(at, count)).collect();
            }
            Inst::Store { at, values } => {
                let accesses = self.accesses(b, at, values.len());
                let values = self.all(values.iter().copied());
                accesses
                    .iter()
                    .zip(values.chunks(accesses[0].1))
                    .for_each(|(&(at, _), values)| b.store(at, values));
            }
            Inst::Atomic { op, at, value, .. } => {
                let op = match *op {
                    AtomicOp::CompareExchange { expected } => {
                        AtomicOp::CompareExchange { expected: self.first(expected) }
                    }
                    other => other,
                };
                let at = self.address(b, at);
                return vec![b.atomic(op, at, self.first(*value))];
            }
            Inst::Shuffle { value, from, .. } => {
                return vec![b.shuffle(self.first(*value), self.first(*from))];
            }
            Inst::MultiplyTiles(product) => {
                let [left, totals] =
                    [product.left, product.totals].map(|values| values.map(|it| self.first(it)));
                return b
                    .multiply_tiles(product.factors, left, product.right.map(|it| self.first(it)), totals)
                    .into();
            }
            Inst::Barrier => b.barrier(),
            Inst::ExitUnless(condition) => b.exit_unless(self.first(*condition)),
            Inst::If { condition, then, otherwise, .. } => {
                return b.branch(self.first(*condition), |b, taken| {
                    let side = if taken { then } else { otherwise };
                    self.block(b, &side.body);
                    self.all(side.yields.iter().copied())
                });
            }
            Inst::Loop(repeat) => return self.repeat(b, repeat),
            Inst::Call { function, args, .. } => {
                return b.call(function, &self.all(args.iter().copied())).into();
            }
            Inst::Prefetch(_) | Inst::Poll { .. } | Inst::Lanes(_) => {
                unreachable!("a GPU's kernel has no {inst:?}")
            }
        }
        Vec::new()
    }

    fn define(&self, b: &mut Builder, source: Source, result: Value) -> Held {
        match source {
            Source::Argument(slot) => self.arguments[slot as usize].clone(),
            _ if !self.is_emulated(result) => smallvec![b.define(source)],
            Source::Constant(constant) => words_of(constant).map(|word| b.constant(word)).into(),
            Source::GroupId | Source::LocalId => {
                let id = b.define(source);
                smallvec![b.apply(Op::Bitcast(DType::U32), &[id]), b.constant(0u32)]
            }
        }
    }

    /// The low word of an index is enough for an element that is in range.
    fn address(&self, b: &mut Builder, at: &Address) -> Address {
        let index_type = b.index_type();
        Address { index: b.apply(Op::Bitcast(index_type), &[self.first(at.index)]), ..*at }
    }

    /// The accesses that cover so many elements, and the width of each.
    fn accesses(&self, b: &mut Builder, at: &Address, count: usize) -> Vec<(Address, usize)> {
        let (memory, at) = (at.memory, self.address(b, at));
        if !self.emulated.includes(self.kernel.element_type(memory)) {
            return vec![(at, count)];
        }
        let (index, width) = (b.apply_int(Op::Mul, at.index, 2), if count.is_multiple_of(2) { 4 } else { 2 });
        let words = |first: usize| Address {
            index,
            offset: 2 * at.offset + first as i32,
            multiple: width as u32,
            memory,
        };
        (0..2 * count).step_by(width).map(|first| (words(first), width)).collect()
    }

    fn repeat(&mut self, b: &mut Builder, repeat: &Loop) -> Vec<Value> {
        let [start, end] = [repeat.start, repeat.end].map(|limit| self.held[limit.index()].clone());
        let is_wide = self.is_emulated(repeat.index);
        // A wide counter becomes its distance from the start, which no schedule lets reach 2^31.
        let range = match is_wide {
            true => (b.constant(0i32), self.distance(b, &start, &end), repeat.step),
            false => (start[0], end[0], repeat.step),
        };
        let initial = self.all(repeat.carried.iter().map(|variable| variable.initial));
        b.repeat(range, &initial, |b, counter, current| {
            self.held[repeat.index.index()] = match is_wide {
                true => {
                    let distance = operations::to_words(b, &[counter]);
                    operations::apply(b, self.emulated, Op::Add, DType::I64, &[start.clone(), distance])
                }
                false => smallvec![counter],
            };
            self.bind(repeat.carried.iter().map(|variable| variable.current), current);
            self.block(b, &repeat.body);
            self.all(repeat.carried.iter().map(|variable| variable.next))
        })
    }

    /// `max(start, end) - start`, as an `i32`.
    fn distance(&self, b: &mut Builder, start: &Held, end: &Held) -> Value {
        let end = operations::apply(b, self.emulated, Op::Max, DType::I64, &[start.clone(), end.clone()]);
        let distance = b.apply(Op::Sub, &[end[0], start[0]]);
        b.apply(Op::Bitcast(DType::I32), &[distance])
    }
}
