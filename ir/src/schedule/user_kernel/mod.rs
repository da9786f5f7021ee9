//! Users' kernels. On a GPU a tile is a group. On a CPU it is loops over its work-items, cut at the barriers, and
//! the registers that live across a cut are kept in an array for each.

mod access;

use itertools::Itertools;

use crate::graph::tiled::{Formula, Register, Statement, Statements, Store, Variable};
use crate::index::{Expr, flatten};
use crate::kernel::{Address, Builder, Hints, Memory, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::{cpu, gpu};
use crate::stage::{ArrayId, Code, Facts, Placement, ScalarStep, Stage, UserKernel, has_atomics, writes};
use crate::{DType, Scalar};

/// A guess at the additions in a statement, for sharing out work.
const STATEMENT_WORK: i64 = 64;

pub(super) fn schedule(scheduler: &mut Scheduler, stage: &Stage, kernel: &UserKernel) {
    let (statements, facts) = (&*kernel.statements, &Facts::new(kernel, scheduler.assumptions));
    let own = &stage.results[..stage.results.len() - kernel.consumers.len()];
    let outputs =
        own.iter().enumerate().map(|(slot, &(_, array))| Output::new(scheduler, array, slot, statements));
    let outputs = outputs.collect_vec();
    for (slot, Output { array, shape, is_empty, is_kept }) in outputs.iter().enumerate() {
        if *is_empty || !is_kept || facts.fills(slot, shape) {
            continue;
        }
        let zero = Scalar::zero(scheduler.arrays[*array].ty.dtype);
        scheduler.parallel(&[shape.iter().product()], 1.into(), |emitter, b, at| {
            let zero = b.constant(zero);
            emitter.store(b, *array, &at[0], zero);
        });
    }
    if scheduler.assumptions.at_most(kernel.extent.iter().product::<Expr>(), 0) {
        return;
    }

    let formulas = &facts.unchecked_formulas(scheduler.index_type);
    let sides = statements.tile.iter().map(|&side| Expr::from(i64::from(side))).collect_vec();
    let (tiles, items) = (kernel.tiles(), kernel.items() as i64);
    let work = Expr::from(items * (STATEMENT_WORK * formulas.len().max(1) as i64 + i64::from(stage.cost)));
    let (registers, spills) =
        (vec![None; statements.registers.len()], statements.registers.iter().map(|_| None).collect());
    let mut tile = Tile {
        kernel,
        facts,
        on_cpu: scheduler.on_cpu(),
        statements,
        formulas,
        outputs,
        sides,
        items,
        shared: Vec::new(),
        settled: Vec::new(),
        registers,
        spills,
        spare: Vec::new(),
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
            if tile.clear_shared(b, |b, len, clear| b.for_each((first, len, items as u32), clear)) {
                b.barrier();
            }
            tile.block(emitter, b, &statements.block);
        });
    }
}

struct Output {
    array: ArrayId,
    shape: Vec<Expr>,
    is_empty: bool,
    /// Whether it is in memory. Otherwise only the kernel's consumers need it, if anything does.
    is_kept: bool,
}

impl Output {
    fn new(scheduler: &Scheduler, array: ArrayId, slot: usize, statements: &Statements) -> Output {
        let (ty, placement) = (&scheduler.arrays[array].ty, scheduler.arrays[array].placement);
        Output {
            array,
            shape: ty.shape.clone(),
            is_empty: scheduler.assumptions.at_most(ty.elements(), 0),
            is_kept: placement == Placement::Memory || has_atomics(&statements.block, Store::Output(slot)),
        }
    }
}

struct Tile<'a> {
    kernel: &'a UserKernel,
    facts: &'a Facts<'a>,
    on_cpu: bool,
    statements: &'a Statements,
    formulas: &'a [Code],
    outputs: Vec<Output>,
    sides: Vec<Expr>,
    items: i64,
    shared: Vec<Memory>,
    /// The shared arrays that nothing writes before the next barrier, so that work-items can share their reads.
    settled: Vec<Store>,
    registers: Vec<Option<Value>>,
    /// On a CPU, each work-item's value of a register that lives across a barrier.
    spills: Vec<Option<Scratch>>,
    /// Those whose registers have had their last use.
    spare: Vec<(DType, Scratch)>,
}

impl Tile<'_> {
    fn set_indices(&mut self, emitter: &mut Emitter, b: &mut Builder, first: Register, indices: &[Expr]) {
        for (register, index) in (first..).zip(indices) {
            self.registers[register] = Some(emitter.index.polynomial(b, index, DType::I32));
        }
    }

    fn enter(&mut self, emitter: &mut Emitter, b: &mut Builder, at: &[Expr]) {
        emitter.producers = self.kernel.producers.clone();
        self.set_indices(emitter, b, 0, &[at, &vec![0.into(); at.len()]].concat());
    }

    /// Declares the shared arrays, and tells whether any had to be cleared. `cover` visits each index under a length.
    fn clear_shared(
        &mut self,
        b: &mut Builder,
        cover: impl Fn(&mut Builder, Value, &dyn Fn(&mut Builder, Value)),
    ) -> bool {
        let mut has_cleared = false;
        for (slot, (dtype, shape)) in self.statements.shared.iter().enumerate() {
            let len = shape.iter().fold(1, |len: u32, &extent| len.saturating_mul(extent)).max(1);
            let memory = *self.shared.push_mut(b.shared(*dtype, len));
            if self.facts.needs_zeros(slot) {
                let (zero, len) = (b.int(*dtype, 0), b.int(b.index_type(), len.into()));
                cover(b, len, &|b, index| b.store(Address::new(memory, index), &[zero]));
                has_cleared = true;
            }
        }
        has_cleared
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

    /// One work-item's code.
    fn block(&mut self, emitter: &mut Emitter, b: &mut Builder, mut block: &[Statement]) {
        while let Some(statement) = block.first() {
            let mut done = 1;
            match statement {
                Statement::Load { place, .. } | Statement::Atomic { place, .. } => {
                    done = self.read(emitter, b, place, block)
                }
                Statement::Store { .. } => done = self.stores(emitter, b, block),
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
            block = &block[done..];
        }
    }

    /// A whole tile's code, as loops over its work-items. Control around a barrier is uniform, so it stays outside them.
    fn cut(&mut self, emitter: &mut Emitter, b: &mut Builder, block: &[Statement]) {
        let count = |uses: &[Register], register| uses.iter().filter(|&&used| used == register).count();
        let (everywhere, mut so_far, mut own) = (self.uses(&self.statements.block), Vec::new(), Vec::new());
        for part in block.chunk_by(|earlier, later| !earlier.waits() && !later.waits()) {
            let here = self.uses(part);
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
                    let defined = part.iter().flat_map(Statement::defines);
                    let outliving = defined
                        .filter(|&register| count(&here, register) < count(&everywhere, register))
                        .collect_vec();
                    let shared = (0..self.shared.len()).map(Store::Shared);
                    self.settled = shared.filter(|&store| !writes(part, store)).collect();
                    b.speculating(|b| {
                        self.for_each_item(emitter, b, (&here, &outliving), |tile, emitter, b| {
                            tile.block(emitter, b, part)
                        })
                    });
                }
            }
            so_far.extend(here);
            own.extend(part.iter().flat_map(Statement::defines));
            for register in own.extract_if(.., |&mut it| count(&so_far, it) == count(&everywhere, it)) {
                self.spare
                    .extend(self.spills[register].take().map(|it| (self.statements.registers[register], it)));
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
            b.hints =
                Hints { slanting: true, ..if self.shared.is_empty() { cpu::STREWN } else { cpu::TILED } };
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
                    let spill = self.spills[register].get_or_insert_with(|| {
                        match self.spare.iter().position(|(dtype, _)| *dtype == b.type_of(value[0])) {
                            Some(place) => self.spare.swap_remove(place).1,
                            None => Scratch::new(b, &value, self.items),
                        }
                    });
                    spill.store(b, item, &value);
                }
            });
        });
    }
}
