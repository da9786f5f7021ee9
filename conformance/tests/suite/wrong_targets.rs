//! Targets that are slightly wrong must fail.

use fusewire::ir::graph::{Combiner, Graph, Node, Operation, Type, Value};
use fusewire::ir::index::IndexOp;
use fusewire::ir::{Maths, Op};
use fusewire::runtime::{Arguments, Data, Evaluator};
use fusewire::{DType, Device, Explanation, Passes, Result, Scalar, Stats, Target};
use fusewire_conformance::{Suite, Trial, Verdict};

type Fault = fn(&mut Graph, &Node, &[Value]) -> Option<Value>;

/// The reference, on a graph that has been tampered with.
struct Wrong(Target, Box<dyn Fn(&Graph) -> Graph + Send + Sync>);

impl Evaluator for Wrong {
    fn device(&self) -> &Device {
        self.0.device()
    }

    fn import(&self, data: &Data) -> Result<Data> {
        Ok(data.clone())
    }

    fn evaluate(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
        self.0.evaluator().evaluate(&self.1(graph), arguments, passes)
    }

    fn explain(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Explanation> {
        self.0.evaluator().explain(&self.1(graph), arguments, passes)
    }

    fn finish(&self) -> Result<()> {
        self.0.finish()
    }

    fn stats(&self) -> Stats {
        self.0.stats()
    }
}

/// Describes the first failure among the default cases.
pub fn caught(target: &Target) -> String {
    Suite::new(1).shrink_steps(50).run(target).failures.pop().expect("the fault went unnoticed").description
}

fn tampered(tamper: impl Fn(&Graph) -> Graph + Send + Sync + 'static) -> Target {
    Target::new(Wrong(Target::named("reference").unwrap(), Box::new(tamper)))
}

pub fn failure(tamper: impl Fn(&Graph) -> Graph + Send + Sync + 'static) -> String {
    caught(&tampered(tamper))
}

/// The shrunk program must still have the operation that is wrong.
/// It is a few lines, and its text fails again on that target alone.
fn is_caught(operation: &str, fault: Fault) {
    let target = tampered(move |graph| graph.rebuild(fault));
    let report = Suite::new(1).run(&target);
    let failure = report.failures.first().expect("the fault went unnoticed");
    let text = failure.trial.as_ref().expect("it can be replayed").to_string();
    assert!(text.contains(operation) && failure.description.contains("and should be"), "{report}");
    assert!(text.lines().count() <= 25, "{text}");
    let saved: Trial = text.parse().unwrap();
    assert!(saved.mismatch(&target).unwrap().is_some(), "{text}");
    assert_eq!(saved.mismatch(&Target::named("reference").unwrap()), Ok(None));
    let verdicts = [operation, "log2"]
        .map(|name| DType::PLAIN.iter().map(|&dtype| report.verdict(name, dtype)).collect::<Vec<_>>());
    assert!(verdicts.concat().contains(&Some(Verdict::Failed)), "{report}");
}

fn map(graph: &mut Graph, op: Op, operands: &[Value], node: &Node) -> Value {
    let dtype = op.returns(graph.type_of(operands[operands.len() - 1]).dtype);
    graph.add(Operation::Map(op), operands, Type { dtype, shape: node.shape().to_vec() })
}

fn scaled(graph: &mut Graph, node: &Node, operands: &[Value], factor: f32) -> Option<Value> {
    (node.dtype() == DType::F32).then(|| {
        let right = graph.add_node(node.clone(), operands);
        let factor = graph.add(Operation::Const(factor.into()), &[], Type::scalar(DType::F32));
        map(graph, Op::Mul, &[right, factor], node)
    })
}

#[test]
fn a_maximum_that_loses_nan() {
    is_caught("max", |graph, node, operands| {
        (node.operation == Operation::Map(Op::Max)).then(|| {
            let less = map(graph, Op::Lt, operands, node);
            map(graph, Op::Select, &[less, operands[1], operands[0]], node)
        })
    });
}

#[test]
fn a_quotient_that_is_one_ulp_out() {
    is_caught("div", |graph, node, operands| match node.operation {
        Operation::Map(Op::Div) => scaled(graph, node, operands, 1.0 - f32::EPSILON / 2.0),
        _ => None,
    });
}

#[test]
fn a_maths_function_just_past_its_bound() {
    is_caught("log", |graph, node, operands| match node.operation {
        Operation::Map(Op::Maths(Maths::Log | Maths::Log2)) => {
            scaled(graph, node, operands, 1.0 + 3.0 * f32::EPSILON)
        }
        _ => None,
    });
}

#[test]
fn a_float_sum_that_drifts() {
    is_caught("reduce.add", |graph, node, operands| match node.operation {
        Operation::Reduce { combiner: Combiner::Op(Op::Add), .. } => scaled(graph, node, operands, 1.000_001),
        _ => None,
    });
}

#[test]
fn a_mirror_that_clamps() {
    is_caught("gather.mirror", |graph, node, operands| {
        (node.operation == Operation::Gather(IndexOp::Mirror))
            .then(|| graph.add(Operation::Gather(IndexOp::Clamp), operands, node.types[0].clone()))
    });
}

#[test]
fn a_scan_that_swaps_its_operands() {
    is_caught("scan.ordered", |graph, node, operands| {
        let Operation::Scan { combiner: Combiner::Custom { body, .. }, axis } = &node.operation else {
            return None;
        };
        let count = node.types.len() as u32;
        let swapped = body.rebuild(|body, inner, _| match inner.operation {
            Operation::Input(slot) if slot < 2 * count => {
                Some(body.add(Operation::Input((slot + count) % (2 * count)), &[], inner.types[0].clone()))
            }
            _ => None,
        });
        let combiner = Combiner::Custom { body: swapped.into(), commutes: false };
        Some(graph.add_node(
            Node { operation: Operation::Scan { combiner, axis: *axis }, ..node.clone() },
            operands,
        ))
    });
}

#[test]
fn a_negation_that_loses_the_sign_of_zero() {
    is_caught("neg", |graph, node, operands| {
        (node.operation == Operation::Map(Op::Neg)).then(|| {
            let zero =
                graph.add(Operation::Const(Scalar::zero(node.dtype())), &[], Type::scalar(node.dtype()));
            map(graph, Op::Sub, &[zero, operands[0]], node)
        })
    });
}

#[test]
fn a_target_that_checks_no_index() {
    let description = failure(|graph| {
        let mut graph = graph.clone();
        graph.checks.clear();
        graph
    });
    assert!(description.contains("a check should have failed"), "{description}");
}

#[test]
fn a_sweep_measures_a_planted_error() {
    let target = tampered(|graph| {
        graph.rebuild(|graph, node, operands| match node.operation {
            Operation::Map(Op::Maths(Maths::Tanh)) => scaled(graph, node, operands, 1.0 + 8.0 * f32::EPSILON),
            _ => None,
        })
    });
    for accuracy in fusewire_conformance::Accuracy::sweep(&target, 500).unwrap() {
        let planted = (accuracy.op, accuracy.dtype) == (Op::Maths(Maths::Tanh), DType::F32);
        let range = if planted { 15.0..17.5 } else { 0.0..0.6 };
        assert!(
            range.contains(&accuracy.worst_ulps) && accuracy.wrong_at.is_some() == planted,
            "{accuracy:?}"
        );
    }
}

#[test]
fn an_update_that_takes_over_a_base_which_is_read_later() {
    let description = failure(|graph| {
        let mut taken = std::collections::HashMap::new();
        graph.rebuild(|new, node, operands| {
            let seen: Vec<Value> =
                operands.iter().map(|operand| *taken.get(operand).unwrap_or(operand)).collect();
            let result = (seen != operands || node.operation.is_update())
                .then(|| new.add_node(node.clone(), &seen))?;
            taken.extend(node.operation.is_update().then(|| (operands[0], result)));
            Some(result)
        })
    });
    assert!(description.contains("and should be"), "{description}");
}
