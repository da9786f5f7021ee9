//! What has been checked of each of the IR's operations, at each element type.

use std::collections::{BTreeMap, BTreeSet};

use fusewire::DType;
use fusewire::ir::Op;
use fusewire::ir::graph::{Graph, Operation};

/// What is known of an operation at a type. Of several cases' verdicts, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// No program had it.
    NotGenerated,
    /// The device lacks the type, or each program with it was past the device's limits.
    Unsupported,
    /// It was in a program that passed, and in no shrunk failure.
    Passed,
    /// It is in a shrunk failure.
    Failed,
}

impl Verdict {
    pub(crate) const LEGEND: [(Verdict, char, &str); 4] = [
        (Verdict::Passed, '+', "passed"),
        (Verdict::Failed, 'F', "failed"),
        (Verdict::Unsupported, '-', "not supported"),
        (Verdict::NotGenerated, '?', "not generated"),
    ];

    pub(crate) fn sign_and_name(self) -> (char, &'static str) {
        let entry = Verdict::LEGEND.into_iter().find(|(verdict, ..)| *verdict == self);
        entry.map(|(_, sign, name)| (sign, name)).expect("each is in the legend")
    }
}

/// An operation as IR text names it, and the type of its last operand or of a result.
type Cell = (String, DType);

#[derive(Clone, Debug, Default)]
pub(crate) struct Matrix(BTreeMap<Cell, Verdict>);

/// Those of a graph and of the bodies in it.
pub(crate) fn cells(graph: &Graph) -> BTreeSet<Cell> {
    let mut found = BTreeSet::new();
    for (value, node) in graph.nodes() {
        let name = node.operation.to_string();
        let name = name.split([' ', '[']).next().unwrap_or_default();
        match (&node.operation, graph.operands(value).last()) {
            (Operation::Map(_), Some(&last)) => _ = found.insert((name.into(), graph.type_of(last).dtype)),
            _ => found.extend(node.types.iter().map(|ty| (name.into(), ty.dtype))),
        }
        found.extend(node.operation.body().into_iter().flat_map(cells));
    }
    found
}

fn scalar_operation(name: &str) -> Option<Op> {
    Op::all().find(|op| op.to_string() == name)
}

impl Matrix {
    pub fn record(&mut self, cells: impl IntoIterator<Item = Cell>, verdict: Verdict) {
        self.merge(Matrix(cells.into_iter().map(|cell| (cell, verdict)).collect()));
    }

    pub fn merge(&mut self, other: Matrix) {
        for (cell, verdict) in other.0 {
            self.0.entry(cell).and_modify(|known| *known = verdict.max(*known)).or_insert(verdict);
        }
    }

    pub fn operations(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|(operation, _)| operation.as_str())
    }

    /// `None` if the operation is not defined on the type. `types` are the device's.
    pub fn verdict(&self, operation: &str, dtype: DType, types: &[DType]) -> Option<Verdict> {
        let combining = || scalar_operation(operation.split_once('.')?.1);
        let op = scalar_operation(operation).or_else(combining);
        let defined = op.map_or(operation != "position" || dtype.is_integer(), |op| op.accepts(dtype));
        let offered = types.contains(&dtype) && op.is_none_or(|op| types.contains(&op.returns(dtype)));
        let otherwise = if offered { Verdict::NotGenerated } else { Verdict::Unsupported };
        defined.then(|| self.0.get(&(operation.into(), dtype)).copied().unwrap_or(otherwise))
    }

    /// The IR's operations and the device's types that no program had.
    pub fn gaps(&self, types: &[DType]) -> Vec<String> {
        let usable =
            |op: &Op| types.iter().any(|&dtype| op.accepts(dtype) && types.contains(&op.returns(dtype)));
        let scalar = Op::all().filter(usable).map(|op| op.to_string());
        let kinds = Operation::KINDS.iter().filter(|&&kind| kind != "map").map(|&kind| kind.to_owned());
        let had = |wanted: &String| {
            self.operations().any(|name| name == wanted || name.split('.').next() == Some(wanted))
        };
        let unused = types.iter().filter(|&dtype| self.0.keys().all(|(_, used)| used != dtype));
        scalar.chain(kinds).filter(|name| !had(name)).chain(unused.map(DType::to_string)).collect()
    }
}
