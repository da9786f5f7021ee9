//! Operations that are differentiated as other operations with the same results.

use fusewire_ir::graph::{Combiner, Operation};
use fusewire_ir::index::{self, Expr};
use fusewire_ir::{DType, Scalar};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use super::indexed::{are_inside, indices_of};
use crate::transform::code::{Code, Step};
use crate::transform::invert::read_inside;
use crate::transform::shapes::{emit, position, shaped};
use crate::{Array, DynArray, Edge, cond, scan, sort_by_key};

pub fn sort_by_gathers(step: &Step) -> Result<Vec<DynArray>> {
    let order = step.operands[0].argsort(-1);
    Ok(step.operands.iter().map(|array| array.take_along(-1, &order, Edge::Clamp)).collect())
}

/// What follows the arrays among a combiner's operands: an identity for each, and then whatever else it uses.
fn extras(step: &Step) -> Result<Vec<DynArray>> {
    Ok(match step.operation.combiner() {
        Some(&Combiner::Op(op)) => {
            op.identity(step.operands[0].dtype()?).map(Array::constant).into_iter().collect()
        }
        _ => step.operands[step.results.len()..step.operands.len() - indices_of(step)?.len()].to_vec(),
    })
}

/// The last element of a scan, along the reduced axes as one.
pub fn reduce_by_scan(step: &Step) -> Result<Vec<DynArray>> {
    let Operation::Reduce { combiner, axes } = &step.operation else { unreachable!("it is a reduction") };
    let (arrays, kept) = (&step.operands[..step.results.len()], step.results[0].extents()?);
    let own = arrays[0].extents()?;
    let reduced = axes.iter().map(|&axis| own[axis].clone()).collect_vec();
    let (count, mut indices): (Expr, _) = (reduced.iter().product(), index::axes(kept.len()));
    izip!(axes, index::unflatten(&Expr::axis(kept.len()), &reduced))
        .for_each(|(&axis, index)| indices.insert(axis, index));
    let shape = [kept, std::slice::from_ref(&count)].concat();
    let mut operands = step.operands.clone();
    izip!(&mut operands, arrays).for_each(|(operand, array)| *operand = array.view(indices.clone(), &shape));
    let types = operands[..arrays.len()].iter().map(|row| row.ty().cloned()).try_collect()?;
    let running = emit(Operation::Scan { combiner: combiner.clone(), axis: kept.len() }, &operands, types)?;
    let last = [index::axes(kept.len()), vec![&count - 1]].concat();
    let has_elements = position(count.at_most(1), DType::I32, &[]).cast::<bool>();
    let totals = izip!(running, extras(step)?).map(|(running, identity)| {
        Ok(cond(&has_elements, read_inside(&running, &last, kept, 1.into())?, identity))
    });
    totals.collect()
}

/// The values are sorted by their places, and each run is scanned. A put then keeps the last of each run.
pub fn scatter_by_scan(step: &Step) -> Result<Vec<DynArray>> {
    let (values, result, indices) = (&step.operands[0], step.results[0].ty()?, indices_of(step)?);
    let number = |size: Expr| position(size, DType::I32, &[]);
    let place = izip!(indices, &result.shape).fold(number(0.into()), |place, (index, extent)| {
        place * number(extent.clone()) + index.cast_to(DType::I32)
    });
    let place = cond(are_inside(indices, &result.shape), place, number((-1).into()));
    let flat = [values.ty()?.elements()];
    let (places, row) = (place.spread_like(values).reshaped(&flat), values.reshaped(&flat));
    let sorted = sort_by_key(&places, (&places, &row), 0);

    let (code, extras) =
        (Code::of_combiner(step.operation.combiner().expect("it is a scatter"), result), extras(step)?);
    let before_all = DynArray::constant(Scalar::lowest(DType::I32));
    let (places, running) = scan(sorted, 0, (before_all, &extras[0]), |(first, earlier), (second, later)| {
        let joined = code.run(&[&[earlier.clone(), later.clone()], &extras[1..]].concat());
        let joined =
            joined.map_or_else(|error| Array::from_node(Err(error)), |mut results| results.remove(0));
        let apart = cond(first.lt(second), later, earlier);
        (first.maximum(second), cond(first.eq(second), joined, apart))
    });
    let bins = [result.elements()];
    Ok(vec![
        shaped(Operation::Put, &[extras[0].spread(&bins), running, places], &bins).reshaped(&result.shape),
    ])
}
