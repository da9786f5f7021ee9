//! Stages: a graph cut into the arrays that are worth computing, and grouped into kernels.
//!
//! Fusion is three decisions. `place` picks the nodes that get a stage of their own; every other node is
//! recomputed wherever it is needed, and `build` writes it into those stages. `merge` then joins stages into
//! groups, and `chain` joins groups that can pass a row or a tile to one another. Before merging, `kernel`
//! gives users' kernels the element-wise stages next to them.

mod build;
mod chain;
mod code;
mod hazards;
mod host;
mod joins;
mod kernel;
mod limits;
mod merge;
mod place;
mod print;
mod product;
mod reader;
mod rows;
mod tiles;
mod verify;
mod work;

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use self::kernel::{Consumer, Facts, UserKernel, has_atomics, writes};
pub(crate) use self::limits::Room;
pub(crate) use self::product::Product;
pub(crate) use self::tiles::{Tiling, long_axes};
pub(crate) use self::work::is_too_long_to_repeat;
use crate::graph::{Failure, Graph, Library, Origin, Type};
use crate::index::{Assumptions, Atom, Expr, IndexOp, Var};
use crate::program::HostStep;
use crate::{Capabilities, DType, Op, Scalar};

/// A position in [`Stages::arrays`].
pub(crate) type ArrayId = usize;

/// A position in [`Stage::steps`]. Indices name the result of a step as `Var::Value`.
pub(crate) type StepId = usize;

/// A kernel stays under this many additions' worth of code, since compile time grows faster than its length.
pub(crate) const MAX_KERNEL_COST: u32 = 3000;

/// Up to this many additions, a point is worth copying so that several are under way at once.
pub(crate) const MAX_LIGHT_COST: u32 = 400;

/// An axis of at most this constant extent is unrolled when it is the last.
pub(crate) const MAX_SHORT_AXIS: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    Input(u32),
    Memory,
    /// It has no contents, so an update of it starts from a new buffer.
    Blank,
    /// Only its own group reads it, each element where it is computed.
    Register,
    /// Only its own chain reads it, so no more than a row or a tile of it exists at a time.
    Block,
}

#[derive(Clone, Debug)]
pub(crate) struct Array {
    pub ty: Type,
    pub placement: Placement,
    /// The graph's node, for explanations.
    pub node: u32,
}

/// One step of a stage's scalar body. Loops are bracketed by `Enter` and `Leave`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ScalarStep {
    Const(Scalar),
    /// A scalar that the host computes.
    Host(usize, DType),
    /// A value that the schedule supplies: an element for a combiner, or a register of a user's kernel.
    Operand(usize, DType),
    Position(Expr, DType),
    Apply(Op, SmallVec<[StepId; 3]>),
    /// A condition, for selects that should compute only the side that they take.
    Branch(StepId),
    Read(ArrayId, Vec<Expr>),
    /// An integer of any type made into an index, by an edge rule and an extent.
    Index(StepId, IndexOp, Expr),
    /// Opens a loop. Its own value counts the trips.
    Enter {
        bound: StepId,
        initial: Vec<StepId>,
    },
    /// A variable of the innermost open loop.
    State(usize),
    ExitUnless(StepId),
    /// Closes the innermost loop, with the next value of each variable.
    Leave(Vec<StepId>),
    /// A variable of the loop that closed last.
    Final(usize),
}

/// Scalar code that depends on no position.
#[derive(Clone, Debug, Default)]
pub(crate) struct Code {
    pub steps: Vec<ScalarStep>,
    pub results: Vec<StepId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Combiner {
    /// The one operation that the code is, if it is a built-in one.
    pub op: Option<Op>,
    /// The same, or that of a user's code, whose identity may not be the usual one.
    pub lone_op: Option<Op>,
    pub commutes: bool,
    /// Whether it must keep the [reproducible order](crate::tree). Its identities then change no bit of anything.
    pub is_ordered: bool,
    pub identities: Code,
    /// Its operands are the earlier elements, then the later.
    pub combine: Code,
}

/// What becomes of a stage's values.
#[derive(Clone, Debug)]
pub(crate) enum Sink {
    Store,
    /// Combined along the axes that are marked; at least one is.
    Reduce(Combiner, Vec<bool>),
    /// Combined with those before them along the one axis that is marked.
    Scan(Combiner, Vec<bool>),
    /// Combined into the element whose indices these steps give.
    Scatter(Combiner, Vec<StepId>),
    /// Written over some elements of another array, which then is the result.
    Update(Overwrite),
    /// The stage has no domain. Its steps only name its operands, each as a scalar or as a read with no indices.
    Standalone(Standalone),
}

/// How a stage updates an array.
#[derive(Clone, Debug)]
pub(crate) struct Overwrite {
    pub base: ArrayId,
    pub place: Place,
    /// Whether each point reads the base only where it writes. It can then read the result in the base's stead.
    pub reads_in_place: bool,
    /// The results of the earlier stages that read the base. It waits for them, so that it is the base's last use.
    pub after: Vec<ArrayId>,
}

/// Where an update's value goes.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    /// To the offset that is the expression of this `Position` step. No two points have the same.
    Window(StepId),
    /// To the element whose indices these steps give, if there is one.
    Indices(Vec<StepId>),
}

/// What tells whether a check holds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Verdict {
    Host(usize),
    Array(ArrayId),
}

/// Work that takes its operands whole, from memory. Only a user's kernel fuses with anything.
#[derive(Clone, Debug)]
pub(crate) enum Standalone {
    Sort,
    Pack,
    Library(Library),
    Repeat(Arc<Graph>),
    Kernel(UserKernel),
}

impl Sink {
    pub fn combiner(&self) -> Option<&Combiner> {
        match self {
            Sink::Reduce(combiner, _) | Sink::Scan(combiner, _) | Sink::Scatter(combiner, _) => {
                Some(combiner)
            }
            Sink::Store | Sink::Update(_) | Sink::Standalone(_) => None,
        }
    }
}

/// A scalar body that runs at every point of a domain, which is not empty and has no axis of constant extent 1.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub domain: Vec<Expr>,
    pub steps: Vec<ScalarStep>,
    pub sink: Sink,
    /// Each value and the array that it goes to.
    pub results: Vec<(StepId, ArrayId)>,
    /// The size of its code, in additions.
    pub cost: u32,
    /// Whether it joins components along its last axis, which is unrolled even if it is not short.
    pub stacks: bool,
}

/// Stages that run together at each point.
#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    /// These share a domain, and those that reduce share their axes.
    pub stages: Vec<Stage>,
    /// These run once for each result of the reductions.
    pub epilogue: Vec<Stage>,
}

/// How the groups of a chain pass their arrays on.
#[derive(Clone, Debug)]
pub(crate) enum Blocking {
    /// There is one group.
    Whole,
    /// They share a domain, and reduce only along its last axis.
    Rows,
    /// They only store, and only the last one's arrays reach memory.
    Tiles(Tiling),
}

/// Groups that become one kernel.
#[derive(Clone, Debug)]
pub(crate) struct Chain {
    pub groups: Vec<Group>,
    pub blocking: Blocking,
}

/// A graph after fusion. Groups come after those whose arrays they read.
#[derive(Debug, Default)]
pub(crate) struct Stages {
    pub arrays: Vec<Array>,
    pub host: Vec<HostStep>,
    pub chains: Vec<Chain>,
    pub outputs: Vec<ArrayId>,
    pub checks: Vec<(Verdict, Failure)>,
    /// For the first result of each stage, the lines of the program whose work the stage does.
    pub origins: FxHashMap<ArrayId, Vec<Origin>>,
    pub refusals: Vec<Refusal>,
}

/// A fusion that was not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// This node is not recomputed by its users.
    Inline(u32, Reason),
    /// These nodes' stages are in different kernels.
    Merge(u32, u32, Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    SwitchedOff,
    NotElementwise,
    ReadWhole,
    Overwritten,
    Stacked,
    Alone,
    RepeatedLoop,
    CheaperStored,
    ComplexIndex,
    TooLong,
    TooManyBuffers,
    TooManyScalars,
    TooManyReductions,
    DifferentDomains,
    OtherElements,
    Product,
    RowLength,
    WideHalo,
    Cycle,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Reason::SwitchedOff => "fusion is switched off",
            Reason::NotElementwise => "its elements are not computed one by one",
            Reason::Alone => {
                "a scan, a scatter, an update, a stack, a sort, a whole-array loop or a user's kernel shares no kernel"
            }
            Reason::RepeatedLoop => "its loop would run more than once for an element",
            Reason::ReadWhole => "a loop, a combiner, an update, a sort or a user's kernel needs all of it",
            Reason::Overwritten => "it reads an array that an update then writes over",
            Reason::Stacked => "it joins components, which its users would choose between at each element",
            Reason::CheaperStored => "recomputing it would cost more than storing it",
            Reason::ComplexIndex => "its indices would grow too complex",
            Reason::TooLong => "the kernel would grow too long",
            Reason::TooManyBuffers => "the kernel would need more buffers than the device can bind",
            Reason::TooManyScalars => "the kernel would need more scalars than the device can pass",
            Reason::TooManyReductions => "the kernel would need more shared memory than the device has",
            Reason::DifferentDomains => "they run over different domains",
            Reason::OtherElements => "one reads elements of the other that are computed elsewhere, or later",
            Reason::Product => "a matrix product shares its kernel only with what follows it",
            Reason::RowLength => "the rows are too long or too short to be kept one at a time",
            Reason::WideHalo => "a tile that fits would be mostly halo",
            Reason::Cycle => "other work has to run between them",
        })
    }
}

impl Stages {
    /// Lowers a verified graph.
    pub fn new(
        graph: &Graph,
        fuse: bool,
        capabilities: &Capabilities,
        room: Room,
        assumptions: &Assumptions,
    ) -> Stages {
        let host = host::HostScalars::new(graph);
        let placing = place::place(graph, &host, fuse, capabilities, assumptions);
        let reader = reader::Reader { graph, assumptions, capabilities };
        let (mut stages, each) = build::build(reader, host, placing);
        if fuse {
            let each = kernel::fuse(&mut stages, each, capabilities, assumptions);
            let groups = merge::merge(&mut stages, each, capabilities, room);
            chain::chain(&mut stages, groups, capabilities, room, assumptions);
        } else {
            let groups = each.into_iter().map(|stage| Group { stages: vec![stage], epilogue: Vec::new() });
            stages.chains =
                groups.map(|group| Chain { groups: vec![group], blocking: Blocking::Whole }).collect();
        }
        stages
    }

    /// Whether they are one kernel that only stores, and whose time goes on memory more than on arithmetic.
    pub fn is_one_light_pass(&self) -> bool {
        let [chain] = &self.chains[..] else { return false };
        let stages = || chain.groups.iter().flat_map(Group::all_stages);
        stages().all(|stage| matches!(stage.sink, Sink::Store))
            && stages().map(|stage| stage.cost).sum::<u32>() <= MAX_LIGHT_COST
    }

    /// The arrays that are needed after the last kernel.
    fn roots(&self) -> impl Iterator<Item = ArrayId> {
        let checked = self.checks.iter().filter_map(|(verdict, _)| match verdict {
            Verdict::Array(array) => Some(*array),
            Verdict::Host(_) => None,
        });
        self.outputs.iter().copied().chain(checked)
    }
}

impl ScalarStep {
    /// The earlier steps that a step outside any loop needs.
    pub fn uses(&self) -> Vec<StepId> {
        let mut used = match self {
            ScalarStep::Apply(_, args) => args.to_vec(),
            ScalarStep::Index(step, ..) | ScalarStep::Branch(step) => vec![*step],
            _ => Vec::new(),
        };
        for index in self.indices() {
            index.for_each_atom(&mut |atom| {
                if let Atom::Var(Var::Value(step)) = atom {
                    used.push(*step as usize);
                }
            });
        }
        used
    }

    /// The expressions that may depend on the position.
    pub fn indices(&self) -> &[Expr] {
        match self {
            ScalarStep::Read(_, indices) => indices,
            ScalarStep::Position(expr, _) => std::slice::from_ref(expr),
            _ => &[],
        }
    }
}

impl Stage {
    /// The steps of the body and of the combiner.
    pub fn all_steps(&self) -> impl Iterator<Item = &ScalarStep> {
        let combiner =
            self.sink.combiner().into_iter().flat_map(|combiner| [&combiner.identities, &combiner.combine]);
        self.steps.iter().chain(combiner.flat_map(|code| &code.steps))
    }

    /// What an update waits for is among them, with no indices.
    pub fn reads(&self) -> impl Iterator<Item = (ArrayId, &[Expr])> {
        let overwrite = if let Sink::Update(overwrite) = &self.sink { Some(overwrite) } else { None };
        let awaited =
            overwrite.into_iter().flat_map(|overwrite| overwrite.after.iter().chain([&overwrite.base]));
        let read = self.all_steps().filter_map(|step| match step {
            ScalarStep::Read(array, indices) => Some((*array, &indices[..])),
            _ => None,
        });
        read.chain(awaited.map(|&array| (array, &[][..])))
    }

    pub fn indices(&self) -> impl Iterator<Item = &Expr> {
        self.steps.iter().flat_map(ScalarStep::indices)
    }

    pub fn indices_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.steps.iter_mut().flat_map(|step| match step {
            ScalarStep::Read(_, indices) => &mut indices[..],
            ScalarStep::Position(expr, _) => std::slice::from_mut(expr),
            _ => &mut [],
        })
    }

    pub fn reduced_axes(&self) -> Option<&[bool]> {
        match &self.sink {
            Sink::Reduce(_, reduced) => Some(reduced),
            _ => None,
        }
    }

    /// Whether it can share a kernel.
    pub fn merges(&self) -> bool {
        matches!(self.sink, Sink::Store | Sink::Reduce(..)) && !self.stacks
    }

    /// Whether its values are products that go into a sum unrounded.
    pub fn sums_products(&self) -> bool {
        let adds = |combiner: &Combiner| combiner.op == Some(Op::Add) && !combiner.is_ordered;
        let multiplies = matches!(self.steps[self.results[0].0], ScalarStep::Apply(Op::Mul, _));
        self.is_chained() || (multiplies && self.sink.combiner().is_some_and(adds))
    }

    /// Whether it is a reproducible matrix product, whose terms go in [chains](crate::graph::CHAIN_TERMS).
    pub fn is_chained(&self) -> bool {
        self.reduced_axes().is_some()
            && matches!(self.steps[self.results[0].0], ScalarStep::Apply(Op::Term, _))
    }

    pub fn is_ordered(&self) -> bool {
        self.sink.combiner().is_some_and(|combiner| combiner.is_ordered)
    }

    pub fn has_loop(&self) -> bool {
        self.all_steps().any(|step| matches!(step, ScalarStep::Enter { .. }))
    }
}

impl Group {
    pub fn all_stages(&self) -> impl Iterator<Item = &Stage> {
        self.stages.iter().chain(&self.epilogue)
    }

    pub fn reads(&self) -> impl Iterator<Item = (ArrayId, &[Expr])> {
        self.all_stages().flat_map(Stage::reads)
    }

    pub fn results(&self) -> impl Iterator<Item = ArrayId> {
        self.all_stages().flat_map(|stage| &stage.results).map(|&(_, array)| array)
    }

    /// The results that have an element for each point of the domain.
    pub fn elements(&self) -> impl Iterator<Item = ArrayId> {
        let storing = self.stages.iter().filter(|stage| matches!(stage.sink, Sink::Store | Sink::Scan(..)));
        storing.flat_map(|stage| &stage.results).map(|&(_, array)| array)
    }

    pub fn scans(&self) -> bool {
        matches!(self.stages[0].sink, Sink::Scan(..))
    }

    pub fn domain(&self) -> &[Expr] {
        &self.stages[0].domain
    }

    pub fn reduced_axes(&self) -> Option<&[bool]> {
        self.stages.iter().find_map(Stage::reduced_axes)
    }
}

/// The entries of `items` whose axis is reduced, or those whose axis is not.
pub(crate) fn select_axes<T: Clone>(items: &[T], reduced: &[bool], wanted: bool) -> Vec<T> {
    items.iter().zip(reduced).filter(|&(_, &is)| is == wanted).map(|(item, _)| item.clone()).collect()
}
