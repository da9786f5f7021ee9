//! A pass: division by a constant power of two becomes multiplication, which gives the same bits.

use fusewire::ir::Op;
use fusewire::ir::graph::{Graph, Operation, Type};
use fusewire::{Pass, Scalar};

pub struct Reciprocal;

impl Pass for Reciprocal {
    fn name(&self) -> &str {
        "reciprocal"
    }

    fn run(&self, graph: &Graph) -> Graph {
        graph.rebuild(|new, node, operands| {
            let divides = node.operation == Operation::Map(Op::Div) && node.dtype().is_float();
            let divisor = divides.then(|| new.as_constant(operands[1]))??.to_float();
            // In this range, a power of two and its reciprocal are normal numbers of either float type.
            let exact = divisor.to_bits().trailing_zeros() >= 52 && (1e-30..1e30).contains(&divisor.abs());
            exact.then(|| {
                let reciprocal = Operation::Const(Scalar::from_float(node.dtype(), divisor.recip()));
                let factor = new.add(reciprocal, &[], Type::scalar(node.dtype()));
                new.add(Operation::Map(Op::Mul), &[operands[0], factor], node.types[0].clone())
            })
        })
    }
}
