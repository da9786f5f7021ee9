//! Users' kernels. On a GPU a tile is a group. On a CPU it is loops over its work-items, cut at the barriers, and
//! the registers that live across a cut are kept in an array for each.

mod effects;

use itertools::Itertools;

use crate::graph::tiled::{Formula, Place, Register, Statement, Statements, Store, Update, Variable};
use crate::index::{Expr, flatten};
use crate::kernel::{Address, AtomicOp, Builder, Memory, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::{cpu, gpu};
use crate::stage::{ArrayId, Code, ScalarStep, Stage};
use crate::{DType, Scalar};

/// A guess at the additions in a statement, for sharing out work.
const STATEMENT_WORK: i64 = 64;

pub(super) fn schedule(
    scheduler: &mut Scheduler,
    stage: &Stage,
    extent: &[Expr],
    statements: &Statements,
    formulas: &[Code],
) {
    let is_empty = |elements: Expr| scheduler.assumptions.at_most(elements, 0);
    let outputs = stage.results.iter().map(|&(_, array)| {
        let ty = &scheduler.arrays[array].ty;
        (!is_empty(ty.elements())).then(|| (array, ty.shape.clone()))
    });
    let (outputs, runs) = (outputs.collect_vec(), !is_empty(extent.iter().product()));
    for (slot, output) in outputs.iter().enumerate() {
        let Some((array, shape)) = output else { continue };
        if effects::fills((statements, formulas), extent, (slot, shape), scheduler.assumptions) {
            continue;
        }
        let zero = Scalar::zero(scheduler.arrays[*array].ty.dtype);
        scheduler.parallel(&[shape.iter().product()], 1.into(), |emitter, b, at| {
            let zero = b.constant(zero);
            emitter.store(b, *array, &at[0], zero);
        });
    }
    if !runs {
        return;
    }

    let sides = statements.tile.iter().map(|&side| Expr::from(i64::from(side))).collect_vec();
    let tiles = extent.iter().zip(&sides).map(|(extent, side)| extent.div_ceil(side)).collect_vec();
    let items = i64::from(statements.tile.iter().product::<u32>());
    let work = Expr::from(items * STATEMENT_WORK * formulas.len().max(1) as i64);
    let (registers, spills) =
        (vec![None; statements.registers.len()], statements.registers.iter().map(|_| None).collect());
    let mut tile = Tile {
        statements,
        formulas,
        outputs,
        sides,
        items,
        shared: Vec::new(),
        settled: Vec::new(),
        registers,
        spills,
    };
    if items == 1 && statements.shared.is_empty() {
        scheduler.parallel(&tiles, work, |emitter, b, at| {
            tile.enter(emitter, b, &at);
            tile.block(emitter, b, &statements.block);
        });
    } else if scheduler.on_cpu() {
        cpu::for_each(scheduler, &tiles, work, |emitter, b, at| {
            tile.enter(emitter, b, &at);
            let first = b.int(b.index_type(), 0);
            tile.clear_shared(b, |b, len, clear| {
                b.for_each_lane((first, len), |b, index| {
                    clear(b, index);
                });
            });
            if items == 1 {
                tile.block(emitter, b, &statements.block)
            } else {
                tile.cut(emitter, b, &statements.block)
            }
        });
    } else {
        scheduler.launch(tiles.iter().product(), items, |emitter, b| {
            let [group, local] = gpu::ids(b);
            let (at, within) =
                (emitter.index.unflatten(b, &group, &tiles), emitter.index.unflatten(b, &local, &tile.sides));
            tile.enter(emitter, b, &at);
            tile.set_indices(emitter, b, at.len(), &within);
            let first = emitter.index.value(b, &local);
            tile.clear_shared(b, |b, len, clear| b.for_each((first, len, items as u32), clear));
            if !tile.shared.is_empty() {
                b.barrier();
            }
            tile.block(emitter, b, &statements.block);
        });
    }
}

struct Tile<'a> {
    statements: &'a Statements,
    formulas: &'a [Code],
    /// `None` for an output with no elements.
    outputs: Vec<Option<(ArrayId, Vec<Expr>)>>,
    sides: Vec<Expr>,
    items: i64,
    shared: Vec<Memory>,
    /// The shared arrays that nothing writes before the next barrier, so that work-items can share their reads.
    settled: Vec<Store>,
    registers: Vec<Option<Value>>,
    /// On a CPU, each work-item's value of a register that lives across a barrier.
    spills: Vec<Option<Scratch>>,
}

impl Tile<'_> {
    fn set_indices(&mut self, emitter: &mut Emitter, b: &mut Builder, first: Register, indices: &[Expr]) {
        for (register, index) in (first..).zip(indices) {
            self.registers[register] = Some(emitter.index.polynomial(b, index, DType::I32));
        }
    }

    fn enter(&mut self, emitter: &mut Emitter, b: &mut Builder, at: &[Expr]) {
        self.set_indices(emitter, b, 0, &[at, &vec![0.into(); at.len()]].concat());
    }

    /// Declares the shared arrays. `cover` visits each index under a length.
    fn clear_shared(
        &mut self,
        b: &mut Builder,
        cover: impl Fn(&mut Builder, Value, &dyn Fn(&mut Builder, Value)),
    ) {
        for (dtype, shape) in &self.statements.shared {
            let len = shape.iter().fold(1, |len: u32, &extent| len.saturating_mul(extent)).max(1);
            let (memory, zero, len) =
                (b.shared(*dtype, len), b.int(*dtype, 0), b.int(b.index_type(), len.into()));
            cover(b, len, &|b, index| b.store(Address::new(memory, index), &[zero]));
            self.shared.push(memory);
        }
    }

    fn formula(&self, emitter: &mut Emitter, b: &mut Builder, formula: Formula) -> Value {
        emitter.code(b, &self.formulas[formula], &|register| self.registers[register].expect("verified"))[0]
    }

    fn values(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        formulas: impl IntoIterator<Item = Formula>,
    ) -> Vec<Value> {
        formulas.into_iter().map(|formula| self.formula(emitter, b, formula)).collect()
    }

    fn assign(&mut self, variables: &[Variable], values: &[Value]) {
        variables
            .iter()
            .zip(values)
            .for_each(|(variable, &value)| self.registers[variable.register] = Some(value));
    }

    /// Runs `access` if the place is in range. What it gives goes into a register, which is otherwise 0.
    fn access(
        &mut self,
        (emitter, b): (&mut Emitter, &mut Builder),
        (place, into): (&Place, Option<Register>),
        access: impl Fn(&mut Builder, Address) -> Option<Value>,
    ) {
        let shape = match place.store {
            Store::Output(slot) => self.outputs[slot].as_ref().map(|(_, shape)| shape.clone()),
            Store::Shared(slot) => {
                Some(self.statements.shared[slot].1.iter().map(|&extent| i64::from(extent).into()).collect())
            }
        };
        let indices = self.values(emitter, b, place.indices.iter().copied());
        let (inside, offset) = match shape {
            Some(shape) => emitter.index.locate(b, &indices, &shape),
            None => (b.constant(false), 0.into()),
        };
        let zero = into.map(|register| b.int(self.statements.registers[register], 0));
        let results = b.branch(inside, |b, inside| {
            let at = match place.store {
                _ if !inside => return Vec::from_iter(zero),
                Store::Output(slot) => {
                    emitter.exact_address(b, self.outputs[slot].as_ref().expect("it has elements").0, &offset)
                }
                Store::Shared(slot) => Address::new(self.shared[slot], emitter.index.value(b, &offset)),
            };
            Vec::from_iter(access(b, at))
        });
        if let Some(register) = into {
            self.registers[register] = Some(results[0]);
        }
    }

    /// One work-item's code.
    fn block(&mut self, emitter: &mut Emitter, b: &mut Builder, block: &[Statement]) {
        for statement in block {
            match statement {
                Statement::Load { into, place } => {
                    let load = if self.settled.contains(&place.store) {
                        Builder::load_settled
                    } else {
                        Builder::load
                    };
                    self.access((emitter, b), (place, Some(*into)), |b, at| Some(load(b, at)))
                }
                Statement::Store { place, value } => {
                    let value = self.formula(emitter, b, *value);
                    self.access((emitter, b), (place, None), |b, at| {
                        b.store(at, &[value]);
                        None
                    });
                }
                Statement::Atomic { into, place, update, value } => {
                    let op = match *update {
                        Update::Add => AtomicOp::Add,
                        Update::Min => AtomicOp::Min,
                        Update::Max => AtomicOp::Max,
                        Update::And => AtomicOp::And,
                        Update::Or => AtomicOp::Or,
                        Update::Xor => AtomicOp::Xor,
                        Update::Exchange => AtomicOp::Exchange,
                        Update::CompareExchange(expected) => {
                            AtomicOp::CompareExchange { expected: self.formula(emitter, b, expected) }
                        }
                    };
                    let value = self.formula(emitter, b, *value);
                    self.access((emitter, b), (place, Some(*into)), |b, at| Some(b.atomic(op, at, value)));
                }
                Statement::Barrier if self.items == 1 => {}
                Statement::Barrier => b.barrier(),
                Statement::If { condition, block } => {
                    let condition = self.formula(emitter, b, *condition);
                    b.when(condition, |b| self.block(emitter, b, block));
                }
                Statement::For { counter, trips, variables, block } => {
                    let range = (b.constant(0i32), self.formula(emitter, b, *trips), 1);
                    let initial = self.values(emitter, b, variables.iter().map(|variable| variable.initial));
                    let finals = b.repeat(range, &initial, |b, trip, current| {
                        emitter.go_on(b);
                        self.registers[*counter] = Some(trip);
                        self.assign(variables, current);
                        self.block(emitter, b, block);
                        self.values(emitter, b, variables.iter().map(|variable| variable.next))
                    });
                    self.assign(variables, &finals);
                }
            }
        }
    }

    /// A whole tile's code, as loops over its work-items. Control around a barrier is uniform, so it stays outside them.
    fn cut(&mut self, emitter: &mut Emitter, b: &mut Builder, block: &[Statement]) {
        for part in block.chunk_by(|earlier, later| !earlier.waits() && !later.waits()) {
            match &part[0] {
                Statement::Barrier => {}
                Statement::If { condition, block } if part[0].waits() => {
                    let condition = self.formula(emitter, b, *condition);
                    b.when(condition, |b| self.cut(emitter, b, block));
                }
                Statement::For { counter, trips, variables, block } if part[0].waits() => {
                    let range = (b.constant(0i32), self.formula(emitter, b, *trips), 1);
                    self.update_variables(emitter, b, variables, |variable| variable.initial);
                    b.for_each(range, |b, trip| {
                        emitter.go_on(b);
                        self.registers[*counter] = Some(trip);
                        self.cut(emitter, b, block);
                        self.update_variables(emitter, b, variables, |variable| variable.next);
                    });
                }
                _ => {
                    let (here, everywhere) = (self.uses(part), self.uses(&self.statements.block));
                    let count =
                        |uses: &[Register], register| uses.iter().filter(|&&used| used == register).count();
                    let defined = part.iter().flat_map(Statement::defines);
                    let outliving = defined
                        .filter(|&register| count(&here, register) < count(&everywhere, register))
                        .collect_vec();
                    let shared = (0..self.shared.len()).map(Store::Shared);
                    self.settled = shared.filter(|&store| !effects::writes(part, store)).collect();
                    b.speculating(|b| {
                        self.for_each_item(emitter, b, (&here, &outliving), |tile, emitter, b| {
                            tile.block(emitter, b, part)
                        })
                    });
                }
            }
        }
    }

    fn update_variables(
        &mut self,
        emitter: &mut Emitter,
        b: &mut Builder,
        variables: &[Variable],
        source: fn(&Variable) -> Formula,
    ) {
        let used = variables.iter().flat_map(|variable| self.registers_in(source(variable))).collect_vec();
        let changed = variables.iter().map(|variable| variable.register).collect_vec();
        if !changed.is_empty() {
            self.for_each_item(emitter, b, (&used, &changed), |tile, emitter, b| {
                let values = tile.values(emitter, b, variables.iter().map(source));
                tile.assign(variables, &values);
            });
        }
    }

    fn registers_in(&self, formula: Formula) -> impl Iterator<Item = Register> {
        self.formulas[formula].steps.iter().filter_map(|step| {
            if let ScalarStep::Operand(register, _) = step { Some(*register) } else { None }
        })
    }

    /// Each use of a register, at any depth.
    fn uses(&self, block: &[Statement]) -> Vec<Register> {
        let own = |statement: &Statement| {
            let variables =
                if let Statement::For { variables, .. } = statement { &variables[..] } else { &[] };
            let formulas =
                statement.formulas().into_iter().chain(variables.iter().map(|variable| variable.next));
            formulas
                .flat_map(|formula| self.registers_in(formula))
                .chain(self.uses(statement.block()))
                .collect_vec()
        };
        block.iter().flat_map(own).collect()
    }

    /// Runs `body` for each work-item, with lanes along the tile's last axis.
    fn for_each_item(
        &mut self,
        emitter: &mut Emitter,
        b: &mut Builder,
        (used, kept): (&[Register], &[Register]),
        body: impl FnOnce(&mut Self, &mut Emitter, &mut Builder),
    ) {
        let sides = self.sides.clone();
        let (width, outer) = sides.split_last().expect("verified");
        let [zero, rows, width] =
            [0.into(), outer.iter().product(), width.clone()].map(|limit| emitter.index.value(b, &limit));
        b.for_each((zero, rows, 1), |b, row| {
            let mut within = emitter.index.unflatten(b, &unknown(row), outer);
            b.for_each_lane((zero, width), |b, lane| {
                within.push(if sides[outer.len()] == 1 { 0.into() } else { unknown(lane) });
                let item = emitter.index.value(b, &flatten(&within, &sides));
                // An axis of extent 1 stays the constant 0, since uniform control outside these loops may use it.
                for axis in (0..sides.len()).filter(|&axis| sides[axis] != 1) {
                    self.set_indices(emitter, b, sides.len() + axis, &within[axis..=axis]);
                }
                for &register in used.iter().unique() {
                    if let Some(spill) = &self.spills[register] {
                        self.registers[register] = Some(spill.load(b, item)[0]);
                    }
                }
                body(self, emitter, b);
                for &register in kept {
                    let value = [self.registers[register].expect("it was just defined")];
                    self.spills[register]
                        .get_or_insert_with(|| Scratch::new(b, &value, self.items))
                        .store(b, item, &value);
                }
            });
        });
    }
}
