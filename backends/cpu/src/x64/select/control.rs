//! Branches and loops.

use fusewire_ir::DType;

use super::{Held, Parts, Selector};
use crate::vector::{self, Id, Ids, Shape, VectorStep};
use crate::x64::form::{Branch, Class, Item, Merge, Value, Variable};
use crate::x64::opcodes::Condition;

impl Selector<'_> {
    /// A value of the same kind as another.
    fn like(&mut self, model: Value) -> Value {
        let value = self.new_value(self.form.class(model));
        self.form.values[value.index()].size = self.form.values[model.index()].size;
        value
    }

    /// Runs `side(true)` if the flags meet the condition, and otherwise `side(false)`, which may be `rare`.
    pub(super) fn either(
        &mut self,
        condition: Condition,
        rare: bool,
        results: &[Value],
        mut side: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) {
        let number = self.form.branches.len();
        self.form.branches.push(Branch { rare, ..Branch::default() });
        let [first, second] =
            [(Item::If(condition), true), (Item::Else(number), false)].map(|(item, met)| {
                self.form.items.push(item);
                self.scoped(|this| side(this, met))
            });
        let merge = |k| Merge { result: results[k], sides: [first[k], second[k]] };
        self.form.branches[number].merges = (0..results.len()).map(merge).collect();
        self.form.items.push(Item::EndIf(number));
    }

    /// Runs `body` until it exits. It takes `current` and gives their next values. The final ones are returned.
    pub(super) fn cycle(
        &mut self,
        initial: &[Value],
        current: &[Value],
        body: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        let number = self.form.loops.len();
        self.form.loops.push(Vec::new());
        self.form.items.push(Item::Loop(number));
        self.open_loops.push(number);
        let next = self.scoped(body);
        self.open_loops.pop();
        self.form.items.extend([Item::Repeat(number), Item::EndLoop(number)]);
        let results: Vec<_> = current.iter().map(|&value| self.like(value)).collect();
        let variable = |k| Variable {
            initial: initial[k],
            current: current[k],
            next: next[k],
            result: Some(results[k]),
        };
        self.form.loops[number] = (0..results.len()).map(variable).collect();
        results
    }

    pub(super) fn exit_unless(&mut self, condition: Condition) {
        let number = *self.open_loops.last().expect("an exit is in a loop");
        self.form.items.push(Item::ExitUnless(number, condition));
    }

    /// Gives registers to values that control flow defines. Masks suit the widest vector among them.
    fn declare(&mut self, ids: &[Id]) -> Vec<Value> {
        let shapes = ids.iter().map(|&id| self.function.shape(id));
        let vectors = shapes.filter(|shape| shape.lanes > 1 && shape.dtype != DType::Bool);
        let widest = vectors.map(|shape| shape.dtype.bytes()).max().unwrap_or(4);
        for &id in ids {
            let Shape { dtype, lanes } = self.function.shape(id);
            let (class, bytes) = match dtype {
                DType::Bool if lanes > 1 => (self.mask_class(), widest),
                _ if lanes > 1 || dtype.is_float() => (Class::Vector, dtype.bytes()),
                _ => (Class::General, dtype.bytes()),
            };
            self.fit(lanes * bytes);
            let parts = (0..self.part_count(lanes, bytes)).map(|_| self.new_value(class)).collect();
            self.held[id.0] = Held { parts, mask_bytes: bytes, view: None };
        }
        ids.iter().flat_map(|id| self.held[id.0].parts.clone()).collect()
    }

    /// The registers of some values, each laid out as a declared one is.
    fn passed(&mut self, pairs: impl Iterator<Item = (Id, Id)>) -> Vec<Value> {
        let parts = |(value, declared): (Id, Id)| match self.function.shape(value) {
            Shape { dtype: DType::Bool, lanes: 2.. } => self.mask(value, self.held[declared.0].mask_bytes),
            _ => self.parts(value),
        };
        pairs.flat_map(parts).collect()
    }

    pub(super) fn branch(
        &mut self,
        condition: Id,
        rare: bool,
        sides: &[(Vec<VectorStep>, Ids); 2],
        results: &[Id],
    ) {
        let (merged, holds) = (self.declare(results), self.condition(condition));
        self.either(if rare { !holds } else { holds }, rare, &merged, |this, first| {
            let (steps, yields) = &sides[usize::from(first == rare)];
            this.steps(steps);
            this.passed(yields.iter().copied().zip(results.iter().copied()))
        });
    }

    pub(super) fn repeat(&mut self, variables: &[vector::Variable], body: &[VectorStep]) {
        let ids: Vec<_> = variables.iter().map(|variable| variable.current).collect();
        let current = self.declare(&ids);
        let initial = self.passed(variables.iter().map(|variable| (variable.initial, variable.current)));
        let results = self.cycle(&initial, &current, |this| {
            this.steps(body);
            this.passed(variables.iter().map(|variable| (variable.next, variable.current)))
        });
        let mut results = results.into_iter();
        for id in ids {
            let parts = &mut self.held[id.0].parts;
            *parts = results.by_ref().take(parts.len()).collect::<Parts>();
        }
    }
}
