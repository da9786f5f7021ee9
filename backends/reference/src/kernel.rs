//! Users' kernels. A tile's work-items run each statement together, so a barrier has nothing to wait for.

use fusewire_ir::graph::Graph;
use fusewire_ir::graph::tiled::{self, Formula, Place, Register, Statement, Statements, Update, Variable};
use fusewire_ir::{Op, Scalar};
use fusewire_runtime::Result;

use crate::domain::{Domain, Store};
use crate::interpret::Interpreter;
use crate::scalar_code::{Item, ScalarCode};
use crate::tensor::{Shared, Tensor, for_each_position, offset};

impl<D: Domain> Interpreter<'_, D> {
    pub fn kernel(
        &self,
        extent: &[usize],
        statements: &Statements,
        body: &Graph,
        operands: &[Shared<D>],
        outputs: &mut [Tensor<D>],
    ) -> Result<()> {
        let sides = |shape: &[u32]| shape.iter().map(|&side| side as usize).collect::<Vec<_>>();
        let (tile_shape, rank) = (sides(&statements.tile), extent.len());
        let code = ScalarCode::new(self.domain, body, self.sizes);
        let registers = statements.registers.iter().map(|&dtype| Scalar::zero(dtype).into());
        let items = vec![code.inputs(registers.collect(), operands); tile_shape.iter().product()];
        let needs = body.outputs.iter().map(|&output| {
            let needed = body.needed_by([output]);
            (0..body.len()).filter(|&node| needed[node]).collect()
        });
        let everyone: Vec<usize> = (0..items.len()).collect();
        let (needs, shared) = (needs.collect(), Vec::new());
        let mut tile = Tile { domain: self.domain, code, needs, items, shared, outputs, followed: true };

        let grid: Vec<usize> =
            extent.iter().zip(&tile_shape).map(|(all, &side)| all.div_ceil(side)).collect();
        let mut outcome = Ok(());
        for_each_position(&grid, |_, tile_index| {
            let shared = statements.shared.iter().map(|(dtype, shape)| Tensor::zeros(*dtype, &sides(shape)));
            match shared.collect() {
                Ok(shared) => tile.shared = shared,
                Err(error) => return outcome = Err(error),
            }
            for_each_position(&tile_shape, |item, local| {
                for (register, &index) in (0..2 * rank).zip(tile_index.iter().chain(local)) {
                    tile.define(item, register, Scalar::from(index as i32).into());
                }
            });
            tile.block(&statements.block, &everyone);
        });
        if !tile.followed {
            outputs.iter_mut().for_each(|output| output.forget(self.domain));
        }
        outcome
    }
}

struct Tile<'a, 'o, D: Domain> {
    domain: &'a D,
    code: ScalarCode<'a, D>,
    /// The body's nodes that each formula needs.
    needs: Vec<Vec<usize>>,
    /// The body's inputs for each work-item.
    items: Vec<Vec<Item<'a, D>>>,
    shared: Vec<Tensor<D>>,
    outputs: &'o mut [Tensor<D>],
    /// False once a branch, a trip count or an index has been in doubt.
    followed: bool,
}

impl<D: Domain> Tile<'_, '_, D> {
    fn value(&mut self, item: usize, formula: Formula) -> D::Element {
        self.code.run_part(formula, &self.needs[formula], &self.items[item])
    }

    fn integer(&mut self, item: usize, formula: Formula) -> i128 {
        let value = self.value(item, formula);
        let (least, most) = self.domain.span(value);
        self.followed &= least == most;
        least
    }

    fn define(&mut self, item: usize, register: Register, value: D::Element) {
        self.items[item][register] = Item::Element(value);
    }

    /// Replaces an element with what `change` makes of it, and gives the old one.
    fn change(
        &mut self,
        item: usize,
        place: &Place,
        change: impl Fn(D::Element) -> D::Element,
    ) -> D::Element {
        let indices: Vec<i128> = place.indices.iter().map(|&index| self.integer(item, index)).collect();
        let array = match place.store {
            tiled::Store::Output(slot) => &mut self.outputs[slot],
            tiled::Store::Shared(slot) => &mut self.shared[slot],
        };
        if !indices.iter().zip(&array.shape).all(|(index, &extent)| (0..extent as i128).contains(index)) {
            return Scalar::zero(array.dtype).into();
        }
        let at = offset(&array.shape, indices.iter().map(|&index| index as usize));
        let old = array.store.get(at);
        array.store.set(at, change(old));
        old
    }

    /// Runs statements for the work-items that are `active`.
    fn block(&mut self, block: &[Statement], active: &[usize]) {
        for statement in block {
            match statement {
                Statement::Barrier => {}
                Statement::If { condition, block } => {
                    let mut taken = active.to_vec();
                    taken.retain(|&item| self.integer(item, *condition) == 1);
                    self.block(block, &taken);
                }
                Statement::For { counter, trips, variables, block } => {
                    self.counted_loop(*counter, *trips, variables, block, active);
                }
                _ => active.iter().for_each(|&item| self.access(item, statement)),
            }
        }
    }

    fn access(&mut self, item: usize, statement: &Statement) {
        let domain = self.domain;
        let (into, old) = match *statement {
            Statement::Load { into, ref place } => (into, self.change(item, place, |old| old)),
            Statement::Store { ref place, value } => {
                let value = self.value(item, value);
                self.change(item, place, |_| value);
                return;
            }
            Statement::Atomic { into, ref place, update, value } => {
                let value = self.value(item, value);
                let expected = match update {
                    Update::CompareExchange(expected) => self.value(item, expected),
                    _ => value,
                };
                let updated = |old| match update {
                    Update::Add => domain.apply(Op::Add, &[old, value]),
                    Update::Min => domain.apply(Op::Min, &[old, value]),
                    Update::Max => domain.apply(Op::Max, &[old, value]),
                    Update::And => domain.apply(Op::And, &[old, value]),
                    Update::Or => domain.apply(Op::Or, &[old, value]),
                    Update::Xor => domain.apply(Op::Xor, &[old, value]),
                    Update::Exchange => value,
                    Update::CompareExchange(_) => {
                        domain.apply(Op::Select, &[domain.apply(Op::Eq, &[old, expected]), value, old])
                    }
                    _ => unreachable!("the reference lacks {update:?}"),
                };
                (into, self.change(item, place, updated))
            }
            _ => unreachable!("{statement:?} has no place"),
        };
        self.define(item, into, old);
    }

    fn counted_loop(
        &mut self,
        counter: Register,
        trips: Formula,
        variables: &[Variable],
        block: &[Statement],
        active: &[usize],
    ) {
        let mut bounds: Vec<_> = active.iter().map(|&item| (item, self.integer(item, trips))).collect();
        self.assign(variables, active, |variable| variable.initial);
        for trip in 0..i32::MAX {
            bounds.retain(|&(_, bound)| i128::from(trip) < bound);
            let active: Vec<usize> = bounds.iter().map(|&(item, _)| item).collect();
            if active.is_empty() {
                break;
            }
            active.iter().for_each(|&item| self.define(item, counter, Scalar::from(trip).into()));
            self.block(block, &active);
            self.assign(variables, &active, |variable| variable.next);
        }
    }

    /// Sets all of a loop's variables at once.
    fn assign(&mut self, variables: &[Variable], active: &[usize], formula: fn(&Variable) -> Formula) {
        for &item in active {
            let values: Vec<_> =
                variables.iter().map(|variable| self.value(item, formula(variable))).collect();
            for (variable, value) in variables.iter().zip(values) {
                self.define(item, variable.register, value);
            }
        }
    }
}
