//! Erases the types in a user's kernel. A complex array gets a last axis of 2, and a complex register becomes two.

use std::sync::Arc;

use itertools::Itertools;

use super::forms::part_types;
use super::{Eraser, Results, erase};
use crate::error::Result;
use crate::graph::tiled::{Formula, Place, Statement, Statements, Store, Update, Variable};
use crate::graph::{Graph, Node, Operation, Type, Value};
use crate::index::Expr;

impl<'a> Eraser<'a> {
    pub(super) fn kernel(
        &mut self,
        extent: &[Expr],
        old: &Statements,
        body: &Graph,
        (node, operands): (&Node, &[Value]),
    ) -> Result<Results<'a>> {
        let (operands, slots) = self.code_operands(body, &old.registers, operands);
        let mut block = Vec::new();
        let body = erase(body, Some(&slots), |eraser| {
            let mut rewriter = Rewriter { eraser, old, slots: &slots, outputs: Vec::new() };
            block = rewriter.block(&old.block);
            rewriter.outputs
        })?;
        let registers = old.registers.iter().flat_map(|&dtype| part_types(&Type::scalar(dtype)));
        let shared = old.shared.iter().map(|(dtype, shape)| {
            (dtype.real().widened(), shape.iter().copied().chain(dtype.is_complex().then_some(2)).collect())
        });
        let statements = Statements {
            shared: shared.collect(),
            registers: registers.map(|ty| ty.dtype).collect(),
            block,
            ..old.clone()
        };
        let (statements, body) = (Arc::new(statements), Arc::new(body.pruned()));
        Ok(self.giving_stored(
            Operation::Kernel { extent: extent.to_vec(), statements, body },
            &operands,
            node,
        ))
    }
}

struct Rewriter<'a, 'b> {
    eraser: &'b mut Eraser<'a>,
    old: &'b Statements,
    slots: &'b [u32],
    outputs: Vec<Value>,
}

impl Rewriter<'_, '_> {
    fn output(&mut self, value: Value) -> Formula {
        self.outputs.iter().position(|&known| known == value).unwrap_or_else(|| {
            self.outputs.push(value);
            self.outputs.len() - 1
        })
    }

    fn parts(&mut self, formula: Formula) -> Vec<Formula> {
        let parts = self.eraser.parts(self.eraser.old.outputs[formula]);
        parts.iter().map(|part| self.output(part.value)).collect()
    }

    /// For a real, in the form in which an output holds it.
    fn stored(&mut self, formula: Formula) -> Formula {
        let stored = self.eraser.stored(self.eraser.old.outputs[formula]);
        self.output(stored.value)
    }

    fn register(&self, old: usize) -> usize {
        self.slots[old] as usize
    }

    /// The place of each of an element's parts.
    fn places(&mut self, place: &Place, is_complex: bool) -> Vec<Place> {
        let place =
            Place { indices: place.indices.iter().map(|&index| self.stored(index)).collect(), ..*place };
        if !is_complex {
            return vec![place];
        }
        let parts = [0, 1].map(|part: i32| self.output(self.eraser.b.constant(part).value));
        parts.map(|part| Place { indices: [&place.indices[..], &[part]].concat(), ..place }).into()
    }

    fn block(&mut self, block: &[Statement]) -> Vec<Statement> {
        block.iter().flat_map(|statement| self.statement(statement)).collect()
    }

    fn statement(&mut self, statement: &Statement) -> Vec<Statement> {
        match statement {
            Statement::Barrier => vec![Statement::Barrier],
            Statement::Load { into, place } => {
                let places = self.places(place, self.old.registers[*into].is_complex());
                places
                    .into_iter()
                    .zip(self.register(*into)..)
                    .map(|(place, into)| Statement::Load { into, place })
                    .collect()
            }
            Statement::Store { place, value } => {
                let dtype = self.eraser.old.type_of(self.eraser.old.outputs[*value]).dtype;
                let values = match place.store {
                    Store::Output(_) if dtype.is_half() => vec![self.stored(*value)],
                    _ => self.parts(*value),
                };
                let places = self.places(place, dtype.is_complex());
                places
                    .into_iter()
                    .zip(values)
                    .map(|(place, value)| Statement::Store { place, value })
                    .collect()
            }
            Statement::Atomic { into, place, update, value } => vec![Statement::Atomic {
                into: self.register(*into),
                place: self.places(place, false).remove(0),
                update: match *update {
                    Update::CompareExchange(expected) => Update::CompareExchange(self.stored(expected)),
                    other => other,
                },
                value: self.stored(*value),
            }],
            Statement::If { condition, block } => {
                vec![Statement::If { condition: self.stored(*condition), block: self.block(block) }]
            }
            Statement::For { counter, trips, variables, block } => vec![Statement::For {
                counter: self.register(*counter),
                trips: self.stored(*trips),
                variables: variables.iter().flat_map(|variable| self.variables(variable)).collect(),
                block: self.block(block),
            }],
        }
    }

    fn variables(&mut self, old: &Variable) -> Vec<Variable> {
        let values = self.parts(old.initial).into_iter().zip(self.parts(old.next));
        let numbered = values.zip(self.register(old.register)..);
        numbered.map(|((initial, next), register)| Variable { register, initial, next }).collect_vec()
    }
}
