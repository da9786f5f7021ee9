//! The types that each operation takes and gives, whatever the sizes are. The verifier and the builder share them.

use itertools::Itertools;

use super::{Combiner, Graph, Operation, Type};
use crate::DType;
use crate::error::{Error, Result, ensure};
use crate::index::{Expr, IndexOp, Var};

fn output_types(graph: &Graph) -> impl Iterator<Item = &Type> {
    graph.outputs.iter().map(|&output| graph.type_of(output))
}

fn broadcasts(operand: &Type, shape: &[Expr]) -> Result<()> {
    let fits = operand.shape.len() <= shape.len()
        && operand.shape.iter().rev().zip(shape.iter().rev()).all(|(own, wanted)| own == wanted || *own == 1);
    ensure!(fits, "{operand} does not broadcast to {shape:?}");
    Ok(())
}

pub(super) fn verify_index(index: &Expr, rank: usize) -> Result<()> {
    let foreign = |var| match var {
        Var::Size(_) => false,
        Var::Axis(axis) => axis as usize >= rank,
        Var::Value(_) => true,
    };
    ensure!(!index.mentions(foreign), "{index} is not an expression over {rank} axes and the sizes");
    Ok(())
}

fn verify_indices(indices: &[&Type], shape: &[Expr]) -> Result<()> {
    ensure!(indices.iter().all(|index| index.dtype.is_integer()), "an index is not an integer");
    indices.iter().try_for_each(|index| broadcasts(index, shape))
}

/// `stated` gives what the operands do not decide: the number of results, and such things as a view's shape.
pub(super) fn infer(operation: &Operation, operands: &[&Type], stated: &[Type]) -> Result<Vec<Type>> {
    let (shape, dtype, results) = (&stated[0].shape[..], stated[0].dtype, stated.len());
    let one = |dtype| vec![Type { dtype, shape: shape.to_vec() }];
    let like = |arrays: &[&Type], shape: &[Expr]| {
        arrays.iter().map(|array| Type { dtype: array.dtype, shape: shape.to_vec() }).collect()
    };
    let computed: Vec<Type> = match (operation, operands) {
        (Operation::Input(_) | Operation::Blank, []) => one(dtype),
        (Operation::Pack, [mask]) if mask.dtype == DType::Bool && shape.len() == 1 => one(DType::I32),
        (Operation::Parameter(_), []) => vec![Type::scalar(dtype)],
        (Operation::Const(constant), []) => one(constant.dtype()),
        (Operation::Position(expr), []) if dtype.is_integer() => {
            verify_index(expr, shape.len()).map(|()| one(dtype))?
        }
        (Operation::Map(op), _) => {
            operands.iter().try_for_each(|operand| broadcasts(operand, shape))?;
            one(op.result_type(&operands.iter().map(|operand| operand.dtype).collect_vec())?)
        }
        (Operation::View(indices), [source]) if indices.len() == source.shape.len() => {
            indices.iter().try_for_each(|index| verify_index(index, shape.len()))?;
            one(source.dtype)
        }
        (Operation::Gather(IndexOp::Clamp | IndexOp::Wrap | IndexOp::Mirror), [source, indices @ ..])
            if indices.len() == source.shape.len() =>
        {
            verify_indices(indices, shape).map(|()| one(source.dtype))?
        }
        (Operation::Slice, [source, starts @ ..])
            if [starts.len(), shape.len()] == [source.shape.len(); 2] =>
        {
            verify_indices(starts, &[]).map(|()| one(source.dtype))?
        }
        (Operation::Update { steps }, [base, values, starts @ ..])
            if [steps.len(), values.shape.len(), starts.len()] == [base.shape.len(); 3] =>
        {
            ensure!(values.dtype == base.dtype, "the values are of another type");
            ensure!(steps.iter().all(|step| (1..=1 << 56).contains(step)), "a step is not from 1 to 2^56");
            verify_indices(starts, &[]).map(|()| vec![(*base).clone()])?
        }
        (Operation::Put, [base, values, indices @ ..]) if indices.len() == base.shape.len() => {
            ensure!(values.dtype == base.dtype, "the values are of another type");
            verify_indices(indices, &values.shape).map(|()| vec![(*base).clone()])?
        }
        (Operation::While(body), [bound, rest @ ..])
            if bound.dtype == DType::I32 && rest.len() >= results =>
        {
            operands[..=results].iter().try_for_each(|operand| broadcasts(operand, shape))?;
            verify_scalar_code(body, operands, results + 1, shape)?;
            gives(body, [DType::Bool].into_iter().chain(rest[..results].iter().map(|state| state.dtype)))?;
            like(&rest[..results], shape)
        }
        (Operation::Reduce { combiner, axes }, [first, ..]) => {
            let rising = axes.iter().chain([&first.shape.len()]).is_sorted_by(|a, b| a < b);
            ensure!(rising, "the axes must rise, and be under the rank");
            let kept = (0..first.shape.len())
                .filter(|axis| !axes.contains(axis))
                .map(|axis| first.shape[axis].clone());
            let arrays = match (combiner, operands) {
                (Combiner::Products, [_, second]) if first == second && first.dtype.is_inexact() => {
                    &operands[..1]
                }
                _ => verify_combiner(combiner, operands, results)?,
            };
            like(arrays, &kept.collect_vec())
        }
        (Operation::Scan { combiner, axis }, [first, ..]) if *axis < first.shape.len() => {
            like(verify_combiner(combiner, operands, results)?, &first.shape)
        }
        (Operation::Scatter(combiner), [updates, ..]) if operands.len() > shape.len() => {
            let (combined, indices) = operands.split_at(operands.len() - shape.len());
            ensure!(
                !matches!(combiner, Combiner::Custom { commutes: false, .. }),
                "its combiner must commute"
            );
            verify_indices(indices, &updates.shape)?;
            like(verify_combiner(combiner, combined, 1)?, shape)
        }
        (Operation::Call(_) | Operation::Library(_), _) => stated.to_vec(),
        (Operation::Rule(_), _) if operands.len() >= results => {
            operands[..results].iter().map(|&result| result.clone()).collect()
        }
        (Operation::Sort, [keys, ..]) if !keys.shape.is_empty() => {
            same_shapes(operands).map(|()| like(operands, &keys.shape))?
        }
        (Operation::Repeat(body), [bound, go, rest @ ..]) if rest.len() >= results => {
            let (counter, condition) = (Type::scalar(DType::I32), Type::scalar(DType::Bool));
            ensure!(**bound == counter && **go == condition, "it needs an i32 bound and a bool");
            for (value, inner) in body.nodes() {
                let fits = match inner.operation {
                    Operation::Input(slot) => rest.get(slot as usize) == Some(&&inner.types[0]),
                    Operation::Parameter(slot) => slot == 0 && inner.types[0] == counter,
                    _ => true,
                };
                ensure!(fits, "{value} in the body stands for nothing of its type");
            }
            let next = [&condition].into_iter().chain(rest[..results].iter().copied());
            ensure!(
                output_types(body).eq(next),
                "the body must give a bool and a state of the same types and shapes"
            );
            rest[..results].iter().map(|&state| state.clone()).collect()
        }
        (Operation::Kernel { extent, statements, body }, _) if extent.len() == statements.tile.len() => {
            extent.iter().try_for_each(|extent| verify_index(extent, 0))?;
            let registers = statements.registers.iter().map(|&dtype| Type::scalar(dtype)).collect_vec();
            verify_scalar_code(
                body,
                &registers.iter().chain(operands.iter().copied()).collect_vec(),
                registers.len(),
                &[],
            )?;
            statements.verify(body, stated)?;
            stated.to_vec()
        }
        _ => return Err(Error::Invalid(format!("it cannot give {} from these operands", stated[0]))),
    };
    Ok(computed)
}

fn same_shapes(arrays: &[&Type]) -> Result<()> {
    ensure!(arrays.iter().map(|array| &array.shape).all_equal(), "the arrays have different shapes");
    Ok(())
}

/// Gives the arrays that are combined.
fn verify_combiner<'a>(
    combiner: &Combiner,
    operands: &'a [&'a Type],
    count: usize,
) -> Result<&'a [&'a Type]> {
    match combiner {
        Combiner::Op(op) => {
            ensure!(count == 1 && operands.len() == 1, "{op} combines one array");
            ensure!(op.identity(operands[0].dtype).is_some(), "{op} cannot combine {}", operands[0].dtype);
        }
        Combiner::Products => {
            return Err(Error::Invalid(
                "`products` reduces two arrays of one inexact type and one shape".into(),
            ));
        }
        Combiner::Custom { body, .. } => {
            ensure!(operands.len() >= 2 * count, "an array has no identity");
            let elements = operands[..count].iter().map(|array| Type::scalar(array.dtype)).collect_vec();
            ensure!(
                elements.iter().eq(operands[count..2 * count].iter().copied()),
                "an identity is not one element"
            );
            verify_scalar_code(
                body,
                &elements.iter().chain(operands[count..].iter().copied()).collect_vec(),
                2 * count,
                &[],
            )?;
            gives(body, elements.iter().map(|element| element.dtype))?;
        }
    }
    same_shapes(&operands[..count]).map(|()| &operands[..count])
}

fn gives(body: &Graph, wanted: impl Iterator<Item = DType> + Clone) -> Result<()> {
    ensure!(
        output_types(body).map(|ty| ty.dtype).eq(wanted.clone()),
        "the body must give ({})",
        wanted.format(", ")
    );
    Ok(())
}

/// `inputs` are what the body's inputs stand for. The first `own` are always single elements, and an element of
/// any other must broadcast to `shape`.
fn verify_scalar_code(body: &Graph, inputs: &[&Type], own: usize, shape: &[Expr]) -> Result<()> {
    ensure!(body.checks.is_empty(), "scalar code has no checks");
    ensure!(output_types(body).all(|ty| ty.shape.is_empty()), "scalar code gives a whole array");
    let whole_inputs = body.whole_inputs(inputs.len());
    for (value, inner) in body.nodes() {
        let whole = !inner.shape().is_empty();
        match inner.operation {
            Operation::Input(slot) => {
                let (slot, dtype) = (slot as usize, inner.dtype());
                let fits = inputs.get(slot).is_some_and(|&input| match whole {
                    true => slot >= own && *input == inner.types[0],
                    false => input.dtype == dtype && !whole_inputs[slot] && broadcasts(input, shape).is_ok(),
                });
                ensure!(fits, "{value} in the body stands for nothing of its type");
            }
            Operation::Const(_) | Operation::Position(_) | Operation::Map(_) | Operation::While(_)
                if !whole => {}
            Operation::Rule(_)
                if body.operands(value).iter().all(|&it| body.type_of(it).shape.is_empty()) => {}
            Operation::Gather(_) if !whole && body.operands(value).len() > 1 => {}
            _ => return Err(Error::Invalid(format!("{value} in the body is not scalar code"))),
        }
    }
    Ok(())
}
