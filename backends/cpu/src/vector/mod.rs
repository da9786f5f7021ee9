//! The vectoriser, and the vector form that it hands to an emitter.
//!
//! The form is structured SSA with scalar control flow only: divergence has become masks, and each access
//! states its pattern. A value has any power of two of lanes. How those lie in registers, and what a mask
//! looks like, is the emitter's business. Interleaving is therefore just a value that fills several registers.

mod access;
mod builder;
mod control;
mod divide;
mod kinds;
mod lanes;
mod prefetch;
mod vectorise;
mod width;

use fusewire_ir::kernel::{AtomicOp, Memory};
use fusewire_ir::{DType, Op, Scalar};
use smallvec::SmallVec;
pub use vectorise::vectorise;

pub const CACHE_LINE: usize = 64;

/// Up to this stride it is cheaper to load everything and shuffle than to load each lane.
pub const DENSE_STRIDE: u64 = 4;

/// The vector registers of a machine.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The size of one, or 0 if all code is to be scalar.
    pub register_bytes: usize,
    pub registers: usize,
    pub masking: Masking,
    /// Whether [`VectorStep::Prefetch`] does anything.
    pub prefetches: bool,
}

/// Which consecutive elements a machine can load and store under a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Masking {
    None,
    /// Those of 4 and 8 bytes.
    WideLanes,
    /// All. Masks have registers of their own, and every comparison is one instruction.
    Registers,
}

impl Masking {
    fn covers(self, dtype: DType) -> bool {
        self == Masking::Registers || (self == Masking::WideLanes && dtype.bytes() >= 4)
    }
}

/// A value: an index into [`VectorKernel::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub usize);

pub type Ids = SmallVec<[Id; 4]>;

/// A value's type. One lane is a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub dtype: DType,
    pub lanes: usize,
}

/// How a value is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The same constant in every lane. No step computes it: the emitter puts it where it sees fit.
    Constant(Scalar),
    /// The lane's number times a constant, wrapping. No step computes this either.
    Ramp(Scalar),
    Argument(u32),
    GroupId,
    /// The address of an array.
    Base(Memory),
    /// An operation that [`expand_arithmetic`](fusewire_ir::legalise::expand_arithmetic) leaves, but for integer
    /// `Rem`. A shift's count may be a scalar, and `MulHigh` takes every unsigned type.
    Apply(Op, Ids),
    /// A scalar in every lane.
    Splat(Id),
    /// Consecutive lanes of a vector, from this one on.
    Slice(Id, usize),
    /// Whether any lane is true.
    Any(Id),
    /// The result of a step other than [`VectorStep::Compute`].
    Result,
}

impl Node {
    pub fn operands(&self) -> &[Id] {
        match self {
            Node::Apply(_, args) => args,
            Node::Splat(arg) | Node::Slice(arg, _) | Node::Any(arg) => std::slice::from_ref(arg),
            _ => &[],
        }
    }
}

/// Which element each lane accesses.
#[derive(Clone, Copy, Debug)]
pub enum Index {
    /// `first + lane * stride`, from two `i64` scalars. With a mask, which the machine's [`Masking`] must allow,
    /// the stride is the constant 1 and each lane accesses one element.
    Strided { first: Id, stride: Id, mask: Option<Id> },
    /// A vector of signed indices. Lanes that the mask turns off must leave the array alone.
    Each { indices: Id, mask: Option<Id> },
}

/// The place of an access. Memory holds no `bool`, only `u8`.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub base: Id,
    pub index: Index,
    /// A number of elements to add.
    pub offset: i32,
    pub shape: Shape,
    /// The buffer, if the kernel never reads it, so that writing it need not fill the cache.
    pub streams: Option<u32>,
}

/// A variable of a loop. After the loop, `current` is what it was on leaving.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub initial: Id,
    pub current: Id,
    pub next: Id,
}

#[derive(Debug)]
pub enum VectorStep {
    Compute(Id),
    /// Each lane reads one consecutive element for each result.
    Load {
        at: Access,
        results: Ids,
    },
    Store {
        at: Access,
        values: Ids,
    },
    /// `expected` takes the place of the operand inside `op`.
    Atomic {
        at: Access,
        op: AtomicOp,
        value: Id,
        expected: Option<Id>,
        result: Id,
    },
    /// A hint that `base + index * scale + ahead`, which may be any address, will soon be wanted.
    Prefetch {
        base: Id,
        index: Id,
        scale: usize,
        ahead: usize,
    },
    /// The steps and yields of the true side, then of the false. The true side may be `rare`.
    If {
        condition: Id,
        rare: bool,
        sides: [(Vec<VectorStep>, Ids); 2],
        results: Ids,
    },
    /// Repeats until an exit. About `spare_registers` are free to hold constants throughout.
    Loop {
        variables: Vec<Variable>,
        body: Vec<VectorStep>,
        spare_registers: usize,
    },
    ExitUnless(Id),
}

/// What one group of a kernel does.
#[derive(Debug, Default)]
pub struct VectorKernel {
    pub nodes: Vec<(Node, Shape)>,
    pub body: Vec<VectorStep>,
}

impl VectorKernel {
    pub fn node(&self, id: Id) -> &Node {
        &self.nodes[id.0].0
    }

    pub fn shape(&self, id: Id) -> Shape {
        self.nodes[id.0].1
    }

    /// The value that this one is the complement of.
    pub fn negated(&self, id: Id) -> Option<Id> {
        match self.node(id) {
            Node::Apply(Op::Not, args) => Some(args[0]),
            _ => None,
        }
    }

    pub fn constant(&self, id: Id) -> Option<Scalar> {
        match self.node(id) {
            Node::Constant(constant) => Some(*constant),
            _ => None,
        }
    }
}
