//! Kernel IR: typed, structured SSA that says what one work-item does. It is all that a back end sees.
//!
//! A launch runs some number of groups, in any order or at once. Each group has
//! [`Kernel::group_size`] work-items, which share arrays and may meet at barriers. Kernels for a CPU have
//! one work-item per group, and hold their data parallelism in [`Lanes`] loops.
//!
//! A later release may add instructions, but gives them only to a back end whose capabilities ask for them.

mod builder;
mod coalesce;
mod print;
mod prune;
pub(crate) mod rare;
mod rewrite;
mod speculate;
mod subroutine;
mod verify;

pub use builder::{Builder, OpenLoop};
pub(crate) use coalesce::coalesce;
pub use rewrite::Rewriter;
use smallvec::SmallVec;
pub use subroutine::Subroutine;

use crate::{DType, Op, Scalar};

/// A scalar that is defined once. It is visible in the rest of its block and in the blocks nested there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    /// The position in tables such as [`Kernel::types`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Instructions that run in order.
pub type Block = Vec<Inst>;

/// A function that a device runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Kernel {
    /// The buffers that a launch binds. A writable one is bound only once.
    pub buffers: Vec<Binding>,
    /// The types of the scalars that a launch passes.
    pub scalars: Vec<DType>,
    /// The arrays that each group has to itself. They start with no defined contents.
    pub shared: Vec<Shared>,
    /// The work-items in a group.
    pub group_size: u32,
    /// Whether a barrier also makes the group's writes to buffers visible to it. That is asked only of a device that
    /// [offers it](crate::Capabilities::barriers_order_buffers).
    pub barriers_order_buffers: bool,
    /// Whether a device that [may flush](crate::Rounding::flushes_subnormals) subnormals should be asked to keep them,
    /// even at a cost. Its back end need not do so.
    pub keeps_subnormals: bool,
    /// The type of addresses and ids: `i32`, or `i64` for very large arrays.
    pub index_type: DType,
    /// The type of each value. Some entries may belong to no instruction.
    pub types: Vec<DType>,
    /// The code.
    pub body: Block,
}

/// A buffer that a kernel takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    /// The element type.
    pub dtype: DType,
    /// Whether the kernel may store to it.
    pub writable: bool,
}

/// An array that belongs to a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shared {
    /// The element type.
    pub dtype: DType,
    /// The number of elements.
    pub len: u32,
}

/// Where elements are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// An entry of [`Kernel::buffers`].
    Buffer(u32),
    /// An entry of [`Kernel::shared`].
    Shared(u32),
}

/// The element `index + offset` of some memory. Whenever an access runs, all of it is in range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// The array.
    pub memory: Memory,
    /// A value of the kernel's index type. On its own it may be negative.
    pub index: Value,
    /// A constant number of elements to add.
    pub offset: i32,
    /// A number that always divides `index`; 1 if none is known.
    pub multiple: u32,
}

impl Address {
    /// The element `index`.
    pub fn new(memory: Memory, index: Value) -> Address {
        Address { memory, index, offset: 0, multiple: 1 }
    }
}

/// An instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Inst {
    /// Names a value that is there from the start. These stand in the kernel's outermost block.
    Define { result: Value, source: Source },
    /// A scalar operation.
    Apply { result: Value, op: Op, args: SmallVec<[Value; 3]> },
    /// Calls a function. [`emulate_wide_types`](crate::legalise::emulate_wide_types) adds these, and so does a
    /// reproducible target on a device whose [rounding](crate::Rounding) is not IEEE's.
    Call { results: [Value; 2], function: &'static Subroutine, args: Box<[Value]> },
    /// Reads one to four consecutive elements. The first one's position is a multiple of their number.
    Load { results: SmallVec<[Value; 4]>, at: Address },
    /// Writes one to four consecutive elements, aligned as for `Load`.
    Store { at: Address, values: SmallVec<[Value; 4]> },
    /// Updates one `i32` or `u32` element indivisibly, with no ordering, and gives its old value. In a buffer it may
    /// also add to one of the [`atomic_sum_types`](crate::Capabilities::atomic_sum_types).
    Atomic { result: Value, op: AtomicOp, at: Address, value: Value },
    /// A hint that an element, which need not be in range, will soon be wanted. Only a back end that
    /// [asks](crate::Capabilities::prefetches) gets one.
    Prefetch(Address),
    /// Waits for the whole group, after which its writes to shared arrays are visible to all of it.
    Barrier,
    /// Gives the `value` of work-item number `from`, an `i32`, of this one's
    /// [subgroup](crate::Capabilities::subgroup_size). The value has 32 bits. The whole group must get here, as
    /// to a barrier, and be a whole number of subgroups.
    Shuffle { result: Value, value: Value, from: Value },
    /// Adds the product of two tiles to a third, in any order, on a device that offers it for
    /// [`f64`](crate::Capabilities::multiplies_tiles) or for [halves](crate::Capabilities::has_half_units). The whole
    /// group must get here, as to a shuffle.
    ///
    /// A subgroup shares the tiles. Its work-item `4g + t` has terms `2t` and `2t + 1`, of rows `g` and then `g + 8` on
    /// the left, and of column `g` on the right. Its totals are columns `2t` and `2t + 1` of those two rows.
    MultiplyTiles(Box<TileProduct>),
    /// Runs one of two blocks, and takes that block's values as results.
    If { condition: Value, then: Branch, otherwise: Branch, results: Vec<Value> },
    /// A sequential loop.
    Loop(Loop),
    /// Leaves the loop, in whose body this directly stands, if the value is false. A loop has at most one.
    ExitUnless(Value),
    /// Gives `true`, unless the back end is abandoning the launch. It stands directly in a loop that may be long,
    /// which it then ends, and only if the back end [asks](crate::Capabilities::polls_loops).
    Poll { result: Value },
    /// A loop with independent iterations.
    Lanes(Lanes),
}

/// The rows and the columns of the totals of [`Inst::MultiplyTiles`].
pub const TILE_SIDES: [i64; 2] = [16, 8];

/// The terms that it adds to each total.
pub const TILE_TERMS: i64 = 8;

/// The work-items that share its tiles.
pub const TILE_SUBGROUP: i64 = 32;

/// One work-item's part in an [`Inst::MultiplyTiles`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct TileProduct {
    /// `f64`, or a half. Then each operand is two halves in a `u32`, each term is the sum of two products, and the
    /// totals are `f32`.
    pub factors: DType,
    pub left: [Value; 4],
    pub right: [Value; 2],
    pub totals: [Value; 4],
    pub results: [Value; 4],
}

/// What a [`Inst::Define`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// A constant.
    Constant(Scalar),
    /// An entry of [`Kernel::scalars`].
    Argument(u32),
    /// This group's number in the launch.
    GroupId,
    /// This work-item's number in its group.
    LocalId,
}

/// How an atomic combines the element with its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum AtomicOp {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Exchange,
    /// Exchanges only if the element equals `expected`. It never fails spuriously.
    CompareExchange {
        expected: Value,
    },
}

/// One side of an [`Inst::If`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Branch {
    /// The code.
    pub body: Block,
    /// A value for each result.
    pub yields: Vec<Value>,
}

/// `for index in (start..end).step_by(step)`, over `i32` or `i64`, where `index + step` cannot overflow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Loop {
    pub index: Value,
    pub start: Value,
    pub end: Value,
    pub step: u32,
    pub carried: Vec<Carried>,
    pub body: Block,
}

/// A variable that passes from one trip of a loop to the next. All of a loop's change at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Carried {
    /// Its value before the first trip.
    pub initial: Value,
    /// Its name in the body.
    pub current: Value,
    /// Its value for the next trip.
    pub next: Value,
    /// Its name after the loop: what `current` was on leaving.
    pub result: Value,
}

/// `for index in start..end`, where no iteration touches memory that another writes, but by atomics.
///
/// It holds no barrier and no other such loop, and occurs only in kernels with one work-item per group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Lanes {
    pub index: Value,
    pub start: Value,
    pub end: Value,
    pub folds: Vec<Fold>,
    /// Few iterations are expected, so short code is worth more than fast code.
    pub rare: bool,
    pub hints: Hints,
    pub body: Block,
}

/// How a [`Lanes`] loop reads buffers, where a processor would not foresee it. A back end may ignore these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Hints {
    /// Memory would rest during other work, so consecutive reads should fetch so many bytes ahead. 0 is not to.
    pub ahead: u32,
    /// It reads short runs, and those of the enclosing loop's next trips may lie far away.
    pub strewn: bool,
    /// Its gathers may follow a slanting line, as a rotation's do, and the enclosing loop goes down the rows.
    pub slanting: bool,
}

/// Combines a value from each iteration, from the identity, in an order that only their number decides.
/// One long chain of float additions would be less accurate than is promised, so keep several totals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    /// An operation that has an [identity](Op::identity).
    pub op: Op,
    /// The iteration's value.
    pub value: Value,
    /// The name of the total after the loop.
    pub result: Value,
}

impl Inst {
    /// Whether all of a group's work-items must get here together.
    pub fn is_collective(&self) -> bool {
        matches!(self, Inst::Barrier | Inst::Shuffle { .. } | Inst::MultiplyTiles(_))
    }

    /// The blocks directly inside this instruction.
    pub fn blocks(&self) -> SmallVec<[&Block; 2]> {
        match self {
            Inst::If { then, otherwise, .. } => smallvec::smallvec![&then.body, &otherwise.body],
            Inst::Loop(Loop { body, .. }) | Inst::Lanes(Lanes { body, .. }) => smallvec::smallvec![body],
            _ => SmallVec::new(),
        }
    }

    fn blocks_mut(&mut self) -> SmallVec<[&mut Block; 2]> {
        match self {
            Inst::If { then, otherwise, .. } => smallvec::smallvec![&mut then.body, &mut otherwise.body],
            Inst::Loop(Loop { body, .. }) | Inst::Lanes(Lanes { body, .. }) => smallvec::smallvec![body],
            _ => SmallVec::new(),
        }
    }

    /// The values that it reads before any block inside it runs.
    pub fn operands(&self) -> SmallVec<[Value; 4]> {
        match self {
            Inst::Define { .. } | Inst::Barrier | Inst::Poll { .. } => SmallVec::new(),
            Inst::Apply { args, .. } => args.iter().copied().collect(),
            Inst::Call { args, .. } => args.iter().copied().collect(),
            Inst::Load { at, .. } | Inst::Prefetch(at) => smallvec::smallvec![at.index],
            Inst::Store { at, values } => values.iter().copied().chain([at.index]).collect(),
            Inst::Atomic { op: AtomicOp::CompareExchange { expected }, at, value, .. } => {
                smallvec::smallvec![at.index, *value, *expected]
            }
            Inst::Atomic { at, value, .. } => smallvec::smallvec![at.index, *value],
            Inst::Shuffle { value, from, .. } => smallvec::smallvec![*value, *from],
            Inst::MultiplyTiles(it) => it.left.iter().chain(&it.right).chain(&it.totals).copied().collect(),
            Inst::If { condition, .. } | Inst::ExitUnless(condition) => smallvec::smallvec![*condition],
            Inst::Loop(Loop { start, end, carried, .. }) => {
                carried.iter().map(|variable| variable.initial).chain([*start, *end]).collect()
            }
            Inst::Lanes(Lanes { start, end, .. }) => smallvec::smallvec![*start, *end],
        }
    }

    /// The values that it defines for the instructions after it.
    pub fn results(&self) -> SmallVec<[Value; 4]> {
        match self {
            Inst::Define { result, .. }
            | Inst::Apply { result, .. }
            | Inst::Atomic { result, .. }
            | Inst::Shuffle { result, .. }
            | Inst::Poll { result } => {
                smallvec::smallvec![*result]
            }
            Inst::Call { results, .. } => results.iter().copied().collect(),
            Inst::Load { results, .. } => results.clone(),
            Inst::MultiplyTiles(product) => product.results.into(),
            Inst::If { results, .. } => results.iter().copied().collect(),
            Inst::Loop(Loop { carried, .. }) => carried.iter().map(|variable| variable.result).collect(),
            Inst::Lanes(Lanes { folds, .. }) => folds.iter().map(|fold| fold.result).collect(),
            Inst::Store { .. } | Inst::Prefetch(_) | Inst::Barrier | Inst::ExitUnless(_) => SmallVec::new(),
        }
    }
}

/// Calls `visit` on every instruction of a block, at any depth, outer ones first.
pub fn walk<'a>(block: &'a Block, visit: &mut impl FnMut(&'a Inst)) {
    for inst in block {
        visit(inst);
        for inner in inst.blocks() {
            walk(inner, visit);
        }
    }
}

impl Kernel {
    /// Whether any instruction, at any depth, passes a test.
    pub fn contains(&self, test: impl Fn(&Inst) -> bool) -> bool {
        let mut found = false;
        walk(&self.body, &mut |inst| found |= test(inst));
        found
    }

    /// The type of a value.
    pub fn type_of(&self, value: Value) -> DType {
        self.types[value.index()]
    }

    /// The type of the elements in some memory.
    pub fn element_type(&self, memory: Memory) -> DType {
        match memory {
            Memory::Buffer(slot) => self.buffers[slot as usize].dtype,
            Memory::Shared(slot) => self.shared[slot as usize].dtype,
        }
    }

    fn is_read_only(&self, memory: Memory) -> bool {
        matches!(memory, Memory::Buffer(slot) if !self.buffers[slot as usize].writable)
    }
}
