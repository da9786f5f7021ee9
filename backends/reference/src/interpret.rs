//! What each operation of the graph means.

use fusewire_ir::graph::{Combiner, Graph, Node, Operation, Value};
use fusewire_ir::index::{Expr, Var};
use fusewire_ir::{Op, Scalar};
use fusewire_runtime::{Arguments, Error, ErrorKind, Result};
use smallvec::SmallVec;

use crate::scalar;
use crate::scalar_code::{Item, ScalarCode};
use crate::tensor::{Tensor, TensorMut, for_each_position};

pub(crate) fn interpret(graph: &Graph, arguments: &Arguments) -> Result<Vec<Tensor>> {
    let mut uses: Vec<usize> = graph.nodes().map(|(value, _)| graph.use_count(value)).collect();
    graph.roots().for_each(|root| uses[root.index()] += 1);
    let mut results: Vec<Vec<Tensor>> = Vec::with_capacity(graph.len());
    let get = |results: &[Vec<Tensor>], value: Value| results[value.index()][value.output as usize].clone();
    for (value, node) in graph.nodes() {
        let operands: Vec<Tensor> =
            graph.operands(value).iter().map(|&operand| get(&results, operand)).collect();
        results.push(run_node(node, &operands, arguments)?);
        for operand in graph.operands(value) {
            uses[operand.index()] -= 1;
            if uses[operand.index()] == 0 {
                results[operand.index()].clear();
            }
        }
    }
    match graph.checks.iter().find(|check| !get(&results, check.holds).get([]).is_true()) {
        Some(failed) => Err(Error::new(ErrorKind::Check, &failed.message)),
        None => Ok(graph.outputs.iter().map(|&output| get(&results, output)).collect()),
    }
}

fn run_node(node: &Node, operands: &[Tensor], arguments: &Arguments) -> Result<Vec<Tensor>> {
    let (dtype, sizes) = (node.dtype(), &arguments.sizes[..]);
    let shape: Vec<usize> = node.shape().iter().map(|extent| extent.evaluate(sizes) as usize).collect();
    let index_at = |index: &Expr, position: &[usize]| {
        index.evaluate_with(&|var| match var {
            Var::Axis(axis) => position[axis as usize] as i128,
            Var::Size(symbol) => sizes[symbol as usize].into(),
            Var::Value(_) => unreachable!("a verified graph has no {var:?}"),
        })
    };
    let result = match &node.operation {
        Operation::While(body) => return run_while(node, &shape, ScalarCode::new(body, sizes), operands),
        Operation::Input(slot) => Ok(Tensor::new(dtype, shape, arguments.arrays[*slot as usize].to_host()?)),
        Operation::Parameter(slot) => Tensor::from_fn(dtype, &shape, |_| arguments.scalars[*slot as usize]),
        Operation::Const(constant) => Tensor::from_fn(dtype, &shape, |_| *constant),
        Operation::Position(expr) => {
            Tensor::from_fn(dtype, &shape, |at| Scalar::from_int(dtype, index_at(expr, at)))
        }
        Operation::Map(op) => Tensor::from_fn(dtype, &shape, |at| {
            scalar::apply(
                *op,
                &operands.iter().map(|operand| operand.broadcast(at)).collect::<SmallVec<[_; 3]>>(),
            )
        }),
        Operation::View(indices) => Tensor::from_fn(dtype, &shape, |at| {
            operands[0].get(indices.iter().map(|index| index_at(index, at) as usize))
        }),
        Operation::Gather(rule) => Tensor::from_fn(dtype, &shape, |at| {
            let indices = operands[1..].iter().zip(&operands[0].shape);
            operands[0].get(indices.map(|(index, &extent)| scalar::edge(*rule, index.broadcast(at), extent)))
        }),
        Operation::Reduce { combiner: Combiner::Op(op), axes } => {
            Tensor::from_fn(dtype, &shape, |at| reduce(*op, axes, &operands[0], at))
        }
        other => Err(Error::new(ErrorKind::Unsupported, format!("`reference` cannot run {other}"))),
    };
    Ok(vec![result?])
}

fn run_while<'a>(
    node: &Node,
    shape: &[usize],
    mut body: ScalarCode<'a>,
    operands: &'a [Tensor],
) -> Result<Vec<Tensor>> {
    let mut results =
        node.types.iter().map(|ty| TensorMut::zeroed(ty.dtype, shape)).collect::<Result<Vec<_>>>()?;
    let whole: Vec<bool> = (0..operands.len()).map(|slot| body.reads_whole(slot)).collect();
    for_each_position(shape, |offset, position| {
        let inputs = operands.iter().zip(&whole).map(|(operand, &whole)| match whole {
            true => Item::Whole(operand),
            false => Item::Element(operand.broadcast(position)),
        });
        let state = body.run_loop(inputs.collect());
        results.iter_mut().zip(state).for_each(|(result, value)| result.set(offset, value.element()));
    });
    Ok(results.into_iter().map(TensorMut::freeze).collect())
}

/// Combines pairwise, as a binary counter carries, so that rounding errors grow only with the logarithm.
fn reduce(op: Op, axes: &[usize], source: &Tensor, kept: &[usize]) -> Scalar {
    let mut position = kept.to_vec();
    axes.iter().for_each(|&axis| position.insert(axis, 0));
    let extents: Vec<usize> = axes.iter().map(|&axis| source.shape[axis]).collect();
    let mut subtotals = vec![op.identity(source.dtype).expect("verified")];
    for_each_position(&extents, |count, folded| {
        axes.iter().zip(folded).for_each(|(&axis, &index)| position[axis] = index);
        let carries = subtotals.drain(subtotals.len() - count.trailing_ones() as usize..).rev();
        let subtotal = carries.fold(source.get(position.iter().copied()), |later, earlier| {
            scalar::apply(op, &[earlier, later])
        });
        subtotals.push(subtotal);
    });
    subtotals
        .into_iter()
        .rev()
        .reduce(|later, earlier| scalar::apply(op, &[earlier, later]))
        .expect("the identity is there")
}
