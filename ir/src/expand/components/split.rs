//! Writes a graph again, with components for the nodes that were chosen.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::MAX_COMPONENTS;
use super::choose::Form;
use crate::expand::update::known_start;
use crate::graph::{Combiner, Graph, Operation, Type, Value, broadcast_position};
use crate::index::{Assumptions, Expr, axes};
use crate::tree::pairwise;
use crate::{DType, Op};

struct Splitter<'a> {
    old: &'a Graph,
    new: Graph,
    assumptions: &'a Assumptions,
    /// What each old value has become.
    wholes: FxHashMap<Value, Value>,
    parts: FxHashMap<Value, Vec<Value>>,
}

/// The result has both a node's components and its whole, of which its users may need only one.
pub(super) fn split(graph: &Graph, forms: &[Form], assumptions: &Assumptions) -> Graph {
    let (new, wholes, parts) = Default::default();
    let mut splitter = Splitter { old: graph, new, assumptions, wholes, parts };
    for (value, _) in graph.nodes() {
        splitter.new.set_origin(graph.origin(value));
        let form = forms[value.index()];
        if matches!(form, Form::Both | Form::Parts) {
            let parts = (0..splitter.width(value)).map(|column| splitter.part(value, column)).collect();
            splitter.parts.insert(value, parts);
        }
        let results = match form {
            Form::Whole | Form::Both => splitter.copy(value),
            Form::Parts => vec![splitter.join(graph.type_of(value), &splitter.parts[&value].clone(), 0)],
            Form::Terms => splitter.write_out(value),
        };
        splitter
            .wholes
            .extend(results.into_iter().enumerate().map(|(output, new)| (value.sibling(output), new)));
    }
    let Splitter { mut new, wholes, .. } = splitter;
    new.outputs = graph.outputs.iter().map(|output| wholes[output]).collect();
    new.checks = graph.checks.clone();
    new.checks.iter_mut().for_each(|check| check.holds = wholes[&check.holds]);
    new.pruned()
}

/// The column that an update writes each of its values' columns to, if it writes them whole and the sizes decide which.
pub(super) fn columns(graph: &Graph, update: Value, assumptions: &Assumptions) -> Option<Vec<i64>> {
    let (Operation::Update { steps }, operands) = (&graph.node(update).operation, graph.operands(update))
    else {
        return None;
    };
    let (extent, rows) = graph.type_of(update).shape.split_last()?;
    let (count, _) = graph.type_of(operands[1]).shape.split_last().filter(|(_, own)| *own == rows)?;
    let [extent, count] = [extent, count].map(|size| assumptions.pin(size, 1..=MAX_COMPONENTS));
    let (extent, count, step) = (extent?, count?, *steps.last()? as i64);
    let start = assumptions.pin(&known_start(graph, *operands.last()?, assumptions)?, 0..=MAX_COMPONENTS)?;
    let start = start.min(extent - 1 - (count - 1) * step);
    Some((0..count).map(|column| start + column * step).collect())
}

fn without_last_axis(ty: &Type) -> Type {
    Type { dtype: ty.dtype, shape: ty.shape[..ty.shape.len() - 1].to_vec() }
}

impl Splitter<'_> {
    fn width(&self, array: Value) -> i64 {
        let extent = self.old.type_of(array).shape.last().expect("it has an axis");
        self.assumptions.pin(extent, 1..=MAX_COMPONENTS).expect("it was chosen for its width")
    }

    /// An index as a number, if the sizes decide it and it is about as small as a component's.
    fn number(&self, index: Expr) -> Expr {
        self.assumptions.pin(&index, -MAX_COMPONENTS..=MAX_COMPONENTS).map_or(index, Expr::from)
    }

    fn copy(&mut self, value: Value) -> Vec<Value> {
        let (node, operands) = (self.old.node(value), self.old.operands(value));
        if let Operation::View(indices) = &node.operation
            && self.parts.contains_key(&operands[0])
        {
            let position = broadcast_position(&axes(node.shape().len()), node.shape());
            let indices = indices.iter().map(|index| index.at(&position)).collect();
            return vec![self.read(operands[0], indices, node.types[0].clone())];
        }
        let operands = operands.iter().map(|operand| self.wholes[operand]).collect_vec();
        let first = self.new.add_node(node.clone(), &operands);
        (0..node.types.len()).map(|output| first.sibling(output)).collect()
    }

    /// A view of an old array, which goes to one of its components if the last index allows.
    fn read(&mut self, source: Value, mut indices: Vec<Expr>, ty: Type) -> Value {
        if let Some(last) = indices.last_mut() {
            *last = self.number(last.clone());
        }
        let column =
            indices.last().and_then(Expr::as_constant).and_then(|column| usize::try_from(column).ok());
        let part = column.and_then(|column| self.parts.get(&source)?.get(column).copied());
        indices.truncate(indices.len() - usize::from(part.is_some()));
        self.new.add(Operation::View(indices), &[part.unwrap_or(self.wholes[&source])], ty)
    }

    /// What an element-wise operand gives to one of its user's components.
    fn component(&mut self, operand: Value, column: i64) -> Value {
        let ty = self.old.type_of(operand);
        let Some((extent, rows)) = ty.shape.split_last() else { return self.wholes[&operand] };
        let column = if *extent == 1 { 0 } else { column };
        match self.parts.get(&operand) {
            Some(parts) => parts[column as usize],
            None => {
                self.read(operand, [axes(rows.len()), vec![column.into()]].concat(), without_last_axis(ty))
            }
        }
    }

    /// The same, but a size that a position is compared with is a number, so that the comparison folds.
    fn compared(&mut self, operand: Value, column: i64) -> Value {
        let node = self.old.node(operand);
        match &node.operation {
            Operation::Position(size) if node.shape().is_empty() => {
                self.new.add(Operation::Position(self.number(size.clone())), &[], node.types[0].clone())
            }
            _ => self.component(operand, column),
        }
    }

    fn part(&mut self, value: Value, column: i64) -> Value {
        let (node, operands) = (self.old.node(value), self.old.operands(value));
        let ty = without_last_axis(&node.types[0]);
        let position = [axes(ty.shape.len()), vec![column.into()]].concat();
        let operands: Vec<Value> = match &node.operation {
            Operation::Position(expr) => {
                return self.new.add(Operation::Position(self.number(expr.at(&position))), &[], ty);
            }
            Operation::View(indices) => {
                return self.read(operands[0], indices.iter().map(|index| index.at(&position)).collect(), ty);
            }
            Operation::Update { .. } => {
                let written =
                    columns(self.old, value, self.assumptions).expect("it was chosen for having them");
                return match written.iter().position(|&written| written == column) {
                    Some(own) => self.component(operands[1], own as i64),
                    None => self.component(operands[0], column),
                };
            }
            Operation::Gather(_) => {
                let source = self.wholes[&operands[0]];
                [source]
                    .into_iter()
                    .chain(operands[1..].iter().map(|&index| self.component(index, column)))
                    .collect()
            }
            Operation::Map(Op::Lt | Op::Le | Op::Eq | Op::Ne) => {
                operands.iter().map(|&operand| self.compared(operand, column)).collect()
            }
            _ => operands.iter().map(|&operand| self.component(operand, column)).collect(),
        };
        self.new.add(node.operation.clone(), &operands, ty)
    }

    /// Joins the components from column `first` on, in halves.
    fn join(&mut self, ty: &Type, parts: &[Value], first: usize) -> Value {
        let last = ty.shape.len() - 1;
        if let &[only] = parts {
            return self.new.add(Operation::View(axes(last)), &[only], ty.clone());
        }
        let half = parts.len() / 2;
        let [before, after] =
            [self.join(ty, &parts[..half], first), self.join(ty, &parts[half..], first + half)];
        let row = [vec![1.into(); last], vec![ty.shape[last].clone()]].concat();
        self.new.build(|b| {
            let is_before = b.position(Expr::axis(last), DType::I32, &row).lt((first + half) as i64);
            b.typed(after).unless(is_before, b.typed(before)).value
        })
    }

    fn write_out(&mut self, reduction: Value) -> Vec<Value> {
        let (node, operands) = (self.old.node(reduction), self.old.operands(reduction));
        let Operation::Reduce { combiner, axes } = &node.operation else {
            unreachable!("only reductions have terms")
        };
        let (arrays, extra) = operands.split_at(node.types.len());
        let extra = extra.iter().map(|operand| self.wholes[operand]).collect_vec();
        let row = without_last_axis(self.old.type_of(arrays[0]));
        let terms = (0..self.width(arrays[0]))
            .map(|column| arrays.iter().map(|&array| self.component(array, column)).collect_vec())
            .collect_vec();
        let combine = |earlier: Vec<Value>, later: Vec<Value>| match combiner {
            Combiner::Op(op) => vec![self.new.add(Operation::Map(*op), &[earlier[0], later[0]], row.clone())],
            Combiner::Custom { body, .. } => {
                self.apply(body, &[&earlier, &later, &extra[arrays.len()..]].concat(), &row.shape)
            }
            Combiner::Products => unreachable!("a product is written out by another rewrite"),
        };
        let totals = pairwise(terms, combine).expect("there is a component");
        match &axes[..axes.len() - 1] {
            [] => totals,
            others => {
                let rest = Operation::Reduce { combiner: combiner.clone(), axes: others.to_vec() };
                vec![self.new.add(rest, &totals, node.types[0].clone())]
            }
        }
    }

    /// Runs scalar code on each element of arrays that broadcast to a shape.
    fn apply(&mut self, body: &Graph, inputs: &[Value], shape: &[Expr]) -> Vec<Value> {
        self.new.build(|b| {
            let mut values = Vec::with_capacity(body.len());
            for (value, node) in body.nodes() {
                let operands =
                    body.operands(value).iter().map(|operand| values[operand.index()]).collect_vec();
                values.push(match node.operation {
                    Operation::Input(slot) => b.typed(inputs[slot as usize]),
                    Operation::Const(constant) => b.constant(constant),
                    Operation::Map(op) => b.map(op, &operands),
                    _ => unreachable!("it was chosen for being plain"),
                });
            }
            body.outputs.iter().map(|output| values[output.index()].broadcast_to(shape).value).collect()
        })
    }
}
