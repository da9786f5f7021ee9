//! Lets neighbouring calls of a subroutine share one call site, in a loop.
//!
//! SwiftShader inlines every call, and then takes time that grows as the square of the length: 2 s for one emulated `pow`.
//! At a few times that length it crashes.

use std::mem::take;

use fusewire_ir::kernel::{
    Block, Carried, Inst, Kernel, Loop, Memory, Rewriter, Source, Subroutine, Value, walk,
};
use fusewire_ir::{DType, Op, Scalar};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::branches::flattened;

/// A kernel that is no longer than this once it is inlined compiles in under a second, and runs faster as it is.
const MAX_INLINED_LENGTH: usize = 8_000;

/// That holds with this many branches around calls. Memory grows as the branches times the length, and 50 can take gigabytes.
const FEW_BRANCHES: usize = 8;

/// Each trip repeats all the code between its loop's calls, so a loop takes only this many.
const MAX_SHARING: usize = 48;

/// Gives a kernel that, if it would be long, has one call site for each subroutine in each stretch of arithmetic.
pub(super) fn share_call_sites(kernel: &Kernel) -> Kernel {
    let mut kernel = kernel.clone();
    if inlined_length(&kernel) * branches_around_calls(&kernel).max(FEW_BRANCHES)
        <= MAX_INLINED_LENGTH * FEW_BRANCHES
    {
        return kernel;
    }
    kernel.body = Sharer { types: &mut kernel.types }.block(take(&mut kernel.body));
    // A loop's body names its values as the code after it does. Copying parts them, and drops what is not needed.
    kernel.rewrite(&mut Copy)
}

fn inlined_length(kernel: &Kernel) -> usize {
    let mut own = 0;
    walk(&kernel.body, &mut |_| own += 1);
    let calls = kernel.calls().into_iter().counts();
    own + calls.into_iter().map(|(called, count)| count * inlined_length(&called.code())).sum::<usize>()
}

fn branches_around_calls(kernel: &Kernel) -> usize {
    let mut count = 0;
    walk(&kernel.body, &mut |inst| {
        if let Inst::If { then, otherwise, .. } = inst {
            count += usize::from(
                then.body.iter().chain(&otherwise.body).any(|it| matches!(it, Inst::Call { .. })),
            );
        }
    });
    count
}

struct Copy;

impl Rewriter for Copy {}

struct Call {
    function: &'static Subroutine,
    args: Box<[Value]>,
    results: [Value; 2],
    /// No other call of the function has this one.
    trip: i32,
}

/// Calls with no effect between them, and what waits for their results.
#[derive(Default)]
struct Stretch {
    calls: Vec<Call>,
    /// The calls and the operations, in order.
    code: Block,
    stores: Block,
    /// The first trip in which each of the code's values is right.
    ready: FxHashMap<Value, i32>,
}

impl Stretch {
    /// `None` if the instruction needs nothing from here.
    fn first_trip(&self, inst: &Inst) -> Option<i32> {
        inst.operands().iter().filter_map(|operand| self.ready.get(operand).copied()).max()
    }

    fn writes(&self, memory: Memory) -> bool {
        self.stores.iter().any(|store| matches!(store, Inst::Store { at, .. } if at.memory == memory))
    }
}

struct Sharer<'a> {
    types: &'a mut Vec<DType>,
}

impl Sharer<'_> {
    fn block(&mut self, block: Block) -> Block {
        let (mut done, mut stretch) = (Block::new(), Stretch::default());
        for mut inst in flattened(block) {
            match (stretch.first_trip(&inst), &mut inst) {
                (first, Inst::Call { function, args, results }) => {
                    let mut trip = first.unwrap_or(0);
                    while stretch.calls.iter().any(|call| (call.function, call.trip) == (*function, trip)) {
                        trip += 1;
                    }
                    stretch.ready.extend(results.map(|result| (result, trip + 1)));
                    stretch.calls.push(Call { function, args: args.clone(), results: *results, trip });
                    stretch.code.push(inst);
                    if stretch.calls.len() == MAX_SHARING {
                        self.finish(take(&mut stretch), &mut done);
                    }
                }
                (Some(first), Inst::Apply { result, .. }) => {
                    stretch.ready.insert(*result, first);
                    stretch.code.push(inst);
                }
                (None, Inst::Define { .. } | Inst::Apply { .. }) => done.push(inst),
                (None, Inst::Load { at, .. }) if !stretch.writes(at.memory) => done.push(inst),
                (_, Inst::Store { .. }) => stretch.stores.push(inst),
                (_, other) => {
                    self.finish(take(&mut stretch), &mut done);
                    self.share_inside(other);
                    done.push(inst);
                }
            }
        }
        self.finish(stretch, &mut done);
        done
    }

    fn share_inside(&mut self, inst: &mut Inst) {
        let blocks = match inst {
            Inst::If { then, otherwise, .. } => vec![&mut then.body, &mut otherwise.body],
            Inst::Loop(repeat) => vec![&mut repeat.body],
            _ => Vec::new(),
        };
        blocks.into_iter().for_each(|block| *block = self.block(take(block)));
    }

    fn finish(&mut self, Stretch { calls, mut code, stores, .. }: Stretch, done: &mut Block) {
        if !calls.iter().map(|call| call.function).all_unique() {
            code.retain(|inst| !matches!(inst, Inst::Call { .. }));
            self.repeat(&calls, code.clone(), done);
        }
        done.extend(code.into_iter().chain(stores));
    }

    /// Adds a loop that defines the results of the calls. `body` finds their arguments from the results so far.
    fn repeat(&mut self, calls: &[Call], mut body: Block, done: &mut Block) {
        let (index, initial) = (self.value(DType::I32), self.constant(0u32, done));
        let mut carried = Vec::new();
        for function in calls.iter().map(|call| call.function).unique() {
            let own = calls.iter().filter(|call| call.function == function).collect_vec();
            let (mut args, mut turns) = (own[0].args.clone(), Vec::new());
            for call in &own {
                let trip = self.constant(call.trip, &mut body);
                let is_turn = self.apply(Op::Eq, &[index, trip], DType::Bool, &mut body);
                for (arg, &wanted) in args.iter_mut().zip(&call.args) {
                    *arg = self.apply(Op::Select, &[is_turn, wanted, *arg], DType::U32, &mut body);
                }
                turns.push(is_turn);
            }
            let results = [(); 2].map(|()| self.value(DType::U32));
            body.push(Inst::Call { results, function, args });
            for (call, is_turn) in own.into_iter().zip(turns) {
                for (result, found) in call.results.into_iter().zip(results) {
                    let next = self.apply(Op::Select, &[is_turn, found, result], DType::U32, &mut body);
                    carried.push(Carried { initial, current: result, next, result });
                }
            }
        }
        let trips = calls.iter().fold(0, |trips, call| (call.trip + 1).max(trips));
        let [start, end] = [0, trips].map(|limit| self.constant(limit, done));
        done.push(Inst::Loop(Loop { index, start, end, step: 1, carried, body }));
    }

    fn value(&mut self, dtype: DType) -> Value {
        self.types.push(dtype);
        Value(self.types.len() as u32 - 1)
    }

    fn constant(&mut self, constant: impl Into<Scalar>, block: &mut Block) -> Value {
        let constant = constant.into();
        let result = self.value(constant.dtype());
        block.push(Inst::Define { result, source: Source::Constant(constant) });
        result
    }

    fn apply(&mut self, op: Op, args: &[Value], dtype: DType, block: &mut Block) -> Value {
        let result = self.value(dtype);
        block.push(Inst::Apply { result, op, args: args.into() });
        result
    }
}
