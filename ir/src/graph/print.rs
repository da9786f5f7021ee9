use std::fmt;

use itertools::Itertools;
use petgraph::dot::Dot;

use super::{Callee, Combiner, FailureKind, Graph, Operation, Type, Value};

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.output {
            0 => write!(f, "%{}", self.node),
            output => write!(f, "%{}.{output}", self.node),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

impl fmt::Display for Combiner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Combiner::Op(op) => op.fmt(f),
            Combiner::Products => f.write_str("products"),
            Combiner::Custom { commutes: true, .. } => f.write_str("unordered"),
            Combiner::Custom { commutes: false, .. } => f.write_str("ordered"),
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Operation::Input(slot) => write!(f, "input {slot}"),
            Operation::Parameter(slot) => write!(f, "parameter {slot}"),
            Operation::Const(constant) => write!(f, "const {constant:#}"),
            Operation::Position(expr) => write!(f, "position[{expr}]"),
            Operation::Map(op) => write!(f, "{op}"),
            Operation::While(_) => write!(f, "while"),
            Operation::View(indices) => write!(f, "view{indices:?}"),
            Operation::Gather(edge) => write!(f, "gather.{}", format!("{edge:?}").to_lowercase()),
            Operation::Reduce { combiner, axes } => write!(f, "reduce.{combiner}{axes:?}"),
            Operation::Scan { combiner, axis } => write!(f, "scan.{combiner}[{axis}]"),
            Operation::Scatter(combiner) => write!(f, "scatter.{combiner}"),
            Operation::Slice => write!(f, "slice"),
            Operation::Update { steps } => write!(f, "update{steps:?}"),
            Operation::Put => write!(f, "put"),
            Operation::Call(Callee { name, options }) => write!(f, "call {name:?} {options:?}"),
            Operation::Rule(rule) => write!(f, "rule {:?}", rule.name),
            Operation::Pack => f.write_str("pack"),
            Operation::Blank => f.write_str("blank"),
            Operation::Library(library) => write!(f, "library {:?}", library.name),
            Operation::Sort => write!(f, "sort"),
            Operation::Repeat(_) => write!(f, "repeat"),
            Operation::Kernel { extent, statements, .. } => {
                write!(f, "kernel{extent:?} in tiles {:?}", statements.tile)
            }
        }
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.print(f, "")
    }
}

impl Graph {
    fn print(&self, f: &mut fmt::Formatter, indent: &str) -> fmt::Result {
        for (value, node) in self.nodes() {
            write!(f, "{indent}{value}: {} = {}", node.types.iter().format(", "), node.operation)?;
            let operands = self.operands(value);
            if !operands.is_empty() {
                write!(f, " {}", operands.iter().format(", "))?;
            }
            if let Some(body) = node.operation.body() {
                writeln!(f, " {{")?;
                body.print(f, &format!("{indent}  "))?;
                if let Operation::Kernel { statements, .. } = &node.operation {
                    writeln!(f, "{indent}  registers {}", statements.registers.iter().format(", "))?;
                    for (slot, (dtype, shape)) in statements.shared.iter().enumerate() {
                        writeln!(f, "{indent}  shared array {slot}: {dtype}{shape:?}")?;
                    }
                    super::tiled::print_block(f, &statements.block, &format!("{indent}  "))?;
                }
                write!(f, "{indent}}}")?;
            }
            writeln!(f)?;
        }
        for check in &self.checks {
            let kind = if check.failure.kind == FailureKind::Matrix { "matrix " } else { "" };
            writeln!(f, "{indent}check {} {kind}{:?}", check.holds, check.failure.message)?;
        }
        writeln!(f, "{indent}return {}", self.outputs.iter().format(", "))
    }

    /// The graph in Graphviz's language. Edges are labelled with the operand's position.
    pub fn to_dot(&self) -> String {
        let labelled = self.nodes.wired.map(
            |index, node| {
                format!("%{} = {}\n{}", index.index(), node.operation, node.types.iter().format(", "))
            },
            |_, port| port.position,
        );
        Dot::new(&labelled).to_string()
    }
}
