//! Writes halves and complex numbers in the plain types, so that no evaluator has to know them.
//!
//! | Type | Stored as | Computed as |
//! |---|---|---|
//! | A half | `u16` | One `f32`, rounded after each operation |
//! | Complex | A last axis of 2, as in NumPy | Two reals |
//!
//! Inputs, outputs and whatever else is taken whole have the stored form, with the same bytes as before. A value is
//! converted only when something needs its other form.

mod combine;
mod complex;
mod forms;
pub(super) mod halves;
mod kernel;
mod scalar;

use std::sync::Arc;

use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use self::forms::{Forms, Parts, part_types, stored_type};
use crate::error::Result;
use crate::graph::{Check, Graph, GraphBuilder, Node, Operation, Type, Typed, Value};
use crate::index::{Expr, axes};
use crate::passes::fold_constants;
use crate::{DType, Op, Scalar};

/// A verified graph in the plain types. Its parameters are [`erase_parameters`] of the old ones.
pub fn erase_types(graph: &Graph) -> Result<Graph> {
    let outputs = |eraser: &mut Eraser| graph.outputs.iter().map(|&it| eraser.stored(it).value).collect();
    let erased = erase(graph, None, outputs)?.pruned();
    erased.verify().map(|()| erased)
}

/// Two parameters for each, of which only a complex one uses the second.
pub fn erase_parameters(parameters: &[Scalar]) -> Vec<Scalar> {
    let erased = parameters.iter().flat_map(|&parameter| match parameter.dtype().is_half() {
        true => [Scalar::from_bits(DType::U16, parameter.bits()); 2],
        false => parameter.parts(),
    });
    erased.collect()
}

/// An operation on halves or complex numbers, with the bits that a target gives.
pub(crate) fn evaluate_erased(op: Op, operands: &[Scalar]) -> Scalar {
    let (mut graph, mut dtype) = (Graph::default(), DType::Bool);
    graph.outputs = graph.build(|b| {
        let mut operands = operands.iter().map(|&operand| Forms::constant(b, operand, &[])).collect_vec();
        let mut result = scalar::apply(op, &mut operands);
        dtype = result.dtype;
        result.parts().iter().map(|part| part.value).collect()
    });
    let graph = fold_constants(&graph);
    let part = |place: usize| graph.as_constant(graph.outputs[place]).expect("constants fold");
    if dtype.is_complex() { Scalar::from_parts([part(0), part(1)]) } else { part(0).cast(dtype) }
}

/// `slots` are given for scalar code: the first new input for each old one. `outputs` gives the new outputs.
fn erase(
    old: &Graph,
    slots: Option<&[u32]>,
    outputs: impl FnOnce(&mut Eraser) -> Vec<Value>,
) -> Result<Graph> {
    let mut new = Graph::default();
    (new.outputs, new.checks) = new.build(|b| {
        let mut eraser = Eraser { b, old, slots, forms: Vec::with_capacity(old.len()) };
        for (value, node) in old.nodes() {
            b.set_origin(old.origin(value));
            let results = eraser.node(node, &old.operands(value))?;
            eraser.forms.push(results);
        }
        b.set_origin(None);
        let checks =
            old.checks.iter().map(|check| Check { holds: eraser.stored(check.holds).value, ..check.clone() });
        let checks = checks.collect();
        Ok((outputs(&mut eraser), checks))
    })?;
    Ok(new)
}

struct Eraser<'a> {
    b: &'a GraphBuilder,
    old: &'a Graph,
    slots: Option<&'a [u32]>,
    forms: Vec<Results<'a>>,
}

type Results<'a> = SmallVec<[Forms<'a>; 1]>;

impl<'a> Eraser<'a> {
    fn forms(&mut self, value: Value) -> &mut Forms<'a> {
        &mut self.forms[value.index()][value.output as usize]
    }

    fn stored(&mut self, value: Value) -> Typed<'a> {
        self.forms(value).stored()
    }

    fn parts(&mut self, value: Value) -> Parts<'a> {
        self.forms(value).parts()
    }

    fn all_stored(&mut self, values: &[Value]) -> Vec<Typed<'a>> {
        values.iter().map(|&value| self.stored(value)).collect()
    }

    fn all_parts(&mut self, values: &[Value]) -> Vec<Typed<'a>> {
        values.iter().flat_map(|&value| self.parts(value)).collect()
    }

    fn node(&mut self, node: &Node, operands: &[Value]) -> Result<Results<'a>> {
        let (b, ty) = (self.b, &node.types[0]);
        let one = match &node.operation {
            Operation::Input(slot) => self.input(*slot, ty),
            Operation::Parameter(slot) if ty.dtype.is_complex() => {
                self.leaves(ty, |part| Operation::Parameter(2 * slot + part))
            }
            Operation::Parameter(slot) => {
                Forms::from_stored(ty.dtype, b.leaf(Operation::Parameter(2 * slot), stored_type(ty)))
            }
            Operation::Const(constant) => Forms::constant(b, *constant, &ty.shape),
            Operation::Position(expr) => {
                Forms::from_stored(ty.dtype, b.position(expr.clone(), ty.dtype, &ty.shape))
            }
            Operation::Map(op) => self.map(*op, operands, &ty.shape),
            Operation::View(_) | Operation::Slice | Operation::Gather(_) => self.read(node, operands),
            Operation::Update { .. } | Operation::Put => self.write(node, operands),
            Operation::Reduce { .. } | Operation::Scan { .. } | Operation::Scatter(_) => {
                return self.combine(node, operands);
            }
            Operation::Sort => return Ok(self.sort(node, operands)),
            Operation::While(body) => {
                let (body, operands) = self.scalar_code(body, operands)?;
                return Ok(self.on_parts(Operation::While(body), &operands, node));
            }
            Operation::Repeat(body) => {
                let body = Arc::new(erase_types(body)?);
                return Ok(self.on_stored(Operation::Repeat(body), operands, node));
            }
            Operation::Kernel { extent, statements, body } => {
                return self.kernel(extent, statements, body, (node, operands));
            }
            Operation::Call(_)
            | Operation::Rule(_)
            | Operation::Library(_)
            | Operation::Blank
            | Operation::Pack => {
                return Ok(self.on_stored(node.operation.clone(), operands, node));
            }
        };
        Ok(smallvec![one])
    }

    fn input(&self, slot: u32, ty: &Type) -> Forms<'a> {
        let first = self.slots.map_or(slot, |slots| slots[slot as usize]);
        if self.slots.is_some() && ty.shape.is_empty() {
            return self.leaves(ty, |part| Operation::Input(first + part));
        }
        Forms::from_stored(ty.dtype, self.b.leaf(Operation::Input(first), stored_type(ty)))
    }

    fn leaves(&self, ty: &Type, leaf: impl Fn(u32) -> Operation) -> Forms<'a> {
        let parts = part_types(ty).zip(0..).map(|(ty, part)| self.b.leaf(leaf(part), ty));
        Forms::from_parts(ty.dtype, parts)
    }

    fn map(&mut self, op: Op, operands: &[Value], shape: &[Expr]) -> Forms<'a> {
        let mut forms = operands.iter().map(|&operand| self.forms(operand).clone()).collect_vec();
        let result = scalar::apply(op, &mut forms);
        // Each has its parts now, for its other users.
        operands.iter().zip(forms).for_each(|(&operand, forms)| *self.forms(operand) = forms);
        result.broadcast_to(shape)
    }

    /// Adds a node that takes and gives the stored forms.
    fn on_stored(&mut self, operation: Operation, operands: &[Value], old: &Node) -> Results<'a> {
        let operands = self.all_stored(operands);
        self.giving_stored(operation, &operands, old)
    }

    fn giving_stored(&self, operation: Operation, operands: &[Typed<'a>], old: &Node) -> Results<'a> {
        let results = self.b.node(operation, operands, &old.types.iter().map(stored_type).collect_vec());
        old.types.iter().zip(results).map(|(ty, stored)| Forms::from_stored(ty.dtype, stored)).collect()
    }

    /// Adds a node that gives each part of each result.
    fn on_parts(&self, operation: Operation, operands: &[Typed<'a>], old: &Node) -> Results<'a> {
        results_from(
            self.b.node(operation, operands, &old.types.iter().flat_map(part_types).collect_vec()),
            old,
        )
    }

    /// The same node for each part of its first `arrays` operands.
    fn part_by_part(&mut self, node: &Node, operands: &[Value], arrays: usize) -> Parts<'a> {
        let rest = self.all_stored(&operands[arrays..]);
        let parts = (0..part_types(&node.types[0]).len()).map(|part| {
            let own = operands[..arrays].iter().map(|&array| self.parts(array)[part]).collect_vec();
            self.b.shaped(node.operation.clone(), &[own, rest.clone()].concat(), node.shape().to_vec())
        });
        parts.collect()
    }

    /// Elements that are only moved stay in the form that they have.
    fn read(&mut self, node: &Node, operands: &[Value]) -> Forms<'a> {
        let (b, dtype) = (self.b, node.dtype());
        if !self.forms(operands[0]).was_stored() {
            return Forms::from_parts(dtype, self.part_by_part(node, operands, 1));
        }
        let (mut operation, mut operands) = (node.operation.clone(), self.all_stored(operands));
        match &mut operation {
            _ if !dtype.is_complex() => {}
            Operation::View(indices) => indices.push(Expr::axis(node.shape().len())),
            Operation::Slice => operands.push(b.constant(0)),
            _ => {
                let gather = |part: i32| {
                    b.shaped(
                        operation.clone(),
                        &[&operands[..], &[b.constant(part)]].concat(),
                        node.shape().to_vec(),
                    )
                };
                return Forms::from_parts(dtype, [0, 1].map(gather));
            }
        }
        self.giving_stored(operation, &operands, node).remove(0)
    }

    /// A base that is in memory must stay there, to be written in place.
    fn write(&mut self, node: &Node, operands: &[Value]) -> Forms<'a> {
        if !self.forms(operands[0]).was_stored() {
            return Forms::from_parts(node.dtype(), self.part_by_part(node, operands, 2));
        }
        let (mut operation, mut operands) = (node.operation.clone(), self.all_stored(operands));
        match &mut operation {
            _ if !node.dtype().is_complex() => {}
            Operation::Update { steps } => {
                steps.push(1);
                operands.push(self.b.constant(0));
            }
            _ => {
                for index in &mut operands[2..] {
                    let shape = index.shape();
                    *index = index.view(axes(shape.len()), &[shape, vec![1.into()]].concat());
                }
                operands.push(self.b.position(Expr::axis(0), DType::I32, &[2.into()]));
            }
        }
        self.giving_stored(operation, &operands, node).remove(0)
    }

    /// The new operands of scalar code, after `own` inputs of its own, and the first new input for each old one.
    fn code_operands(
        &mut self,
        body: &Graph,
        own: &[DType],
        operands: &[Value],
    ) -> (Vec<Typed<'a>>, Vec<u32>) {
        let whole = body.whole_inputs(own.len() + operands.len()).split_off(own.len());
        let each = operands.iter().zip(whole).map(|(&operand, whole)| match whole {
            true => smallvec![self.stored(operand)],
            false => self.parts(operand),
        });
        let each = each.collect_vec();
        let own = own.iter().map(|&dtype| part_types(&Type::scalar(dtype)).len());
        let slots = own.chain(each.iter().map(Parts::len)).scan(0, |next, width| {
            *next += width as u32;
            Some(*next - width as u32)
        });
        let slots = slots.collect();
        (each.into_iter().flatten().collect(), slots)
    }

    fn scalar_code(&mut self, body: &Graph, operands: &[Value]) -> Result<(Arc<Graph>, Vec<Typed<'a>>)> {
        let (operands, slots) = self.code_operands(body, &[], operands);
        let outputs =
            |eraser: &mut Eraser| eraser.all_parts(&body.outputs).iter().map(|part| part.value).collect();
        Ok((Arc::new(erase(body, Some(&slots), outputs)?.pruned()), operands))
    }
}

fn results_from<'a>(parts: impl IntoIterator<Item = Typed<'a>>, old: &Node) -> Results<'a> {
    let mut parts = parts.into_iter();
    old.types
        .iter()
        .map(|ty| Forms::from_parts(ty.dtype, parts.by_ref().take(part_types(ty).len())))
        .collect()
}
