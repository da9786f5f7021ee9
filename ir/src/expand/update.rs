//! Chooses how each update is done, and rewrites those that are not done in place.
//!
//! In place, an update costs what it changes, but it is a kernel of its own, and its base must be in memory. As a
//! select over the whole base it fuses with the work around it. That is better where it changes much of the base, or
//! where every element of the base has to be computed anyway.

use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;

use crate::graph::{Combiner, Graph, GraphBuilder, Node, Operation, Typed, Value, broadcast_position};
use crate::index::{Assumptions, Expr, IndexOp, axes, flatten, unflatten};
use crate::{Capabilities, DType, Family, Op, Scalar};

/// A pass over this many elements takes about as long as a launch, on a CPU and on a GPU.
const SMALL_CPU_BASE: i64 = 512;
const SMALL_GPU_BASE: i64 = 4096;

/// On a GPU, a select on each of this many elements costs less than a launch, if a pass reads them anyway.
const RIDDEN_GPU_BASE: i64 = 1 << 20;

/// Up to this many elements stay in a CPU's cache, where storing a base costs less than a select on each of them. Three
/// edges of a stencil on 81² took 11 µs as selects, and under 1 µs in place.
const CACHED_BASE: i64 = 1 << 20;

/// Each select adds work to every element, so only this many updates in a row ride on a pass that is made anyway.
const MAX_RIDING: u32 = 8;

/// Indexed writes go one by one, so they are done in place only if the base has this many elements for each.
const ELEMENTS_PER_PUT: i64 = 8;

/// Rewrites every `Slice`, `Update` and `Put`, in loops too, as gathers, scatters and selects. `None` if there is none.
///
/// It is for an evaluator that has no better way to do them.
pub fn expand_updates(graph: &Graph, capabilities: &Capabilities) -> Option<Graph> {
    let mut found = false;
    graph
        .for_each_node(&mut |node| found |= node.operation.is_update() || node.operation == Operation::Slice);
    found.then(|| expand_throughout(graph, capabilities.widest_index()))
}

fn expand_throughout(graph: &Graph, index_type: DType) -> Graph {
    let mut expanded = graph.rebuild(|new, node, operands| {
        let is_empty = |value: Value| new.type_of(value).elements() == 0;
        match &node.operation {
            update if update.is_update() && operands[..2].iter().copied().any(is_empty) => Some(operands[0]),
            Operation::Slice => Some(gather_slice(new, node, operands, index_type)),
            Operation::Update { steps } => select_fixed_window(new, node, operands, steps)
                .or_else(|| Some(select_window(new, node, operands, steps, index_type))),
            Operation::Put => Some(select_sent(new, node, operands)),
            _ => None,
        }
    });
    expanded.map_bodies(|body| expand_throughout(body, index_type));
    expanded
}

/// Rewrites the updates that are better not done in place, and puts the others after whatever else is ready, so that
/// their bases' other readers go first. `None` if the graph has no update.
pub(crate) fn plan_updates(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    graph.nodes().find(|(_, node)| node.operation.is_update())?;
    let mut riding: FxHashMap<Value, u32> = FxHashMap::default();
    let mut is_swept = is_only_swept(graph).into_iter();
    let planned = graph.rebuild(|new, node, operands| {
        let is_swept = is_swept.next()?;
        let (&base, &values) =
            operands.first().zip(operands.get(1)).filter(|_| node.operation.is_update())?;
        let [elements, changed] = [base, values].map(|array| new.type_of(array).elements());
        if assumptions.at_most(elements.at_most(&changed), 0) {
            return Some(base);
        }
        let (on_cpu, is_within) = (capabilities.family == Family::Cpu, |limit| {
            assumptions.at_most(&elements, capabilities.grain(limit))
        });
        let is_small = || is_within(if on_cpu { SMALL_CPU_BASE } else { SMALL_GPU_BASE });
        let Operation::Update { steps } = &node.operation else {
            let is_sparse = !is_small() && assumptions.at_most(changed * ELEMENTS_PER_PUT, &elements);
            return (!is_sparse).then(|| select_sent(new, node, operands));
        };
        let starts: Vec<Expr> =
            operands[2..].iter().map(|&start| known_start(new, start, assumptions)).collect::<Option<_>>()?;
        let earlier = riding.get(&base).copied().unwrap_or(0);
        let source = new.node(new.without_reshapes(base, assumptions));
        let is_computed =
            !matches!(source.operation, Operation::Input(_) | Operation::While(_)) && source.is_elementwise();
        let is_dear_to_store = || is_computed && !(on_cpu && is_within(CACHED_BASE));
        let rides_on_users = || is_swept && !on_cpu && is_within(RIDDEN_GPU_BASE);
        let fuses = assumptions.at_most(&elements, changed * 2)
            || (earlier < MAX_RIDING && (is_dear_to_store() || is_small() || rides_on_users()));
        fuses.then(|| {
            let selected = select_known_window(new, node, [base, values], (steps, &starts), assumptions);
            riding.insert(selected, earlier + 1);
            selected
        })
    });
    Some(planned.pruned().with_updates_last())
}

/// For each node, whether only element-wise work uses it, and some of that uses all of it.
fn is_only_swept(graph: &Graph) -> Vec<bool> {
    let (mut is_swept, mut is_needed_whole) = (vec![false; graph.len()], vec![false; graph.len()]);
    graph.roots().for_each(|root| is_needed_whole[root.index()] = true);
    for (value, node) in graph.nodes() {
        for operand in graph.operands(value) {
            let is_map = matches!(node.operation, Operation::Map(_));
            is_swept[operand.index()] |= is_map && graph.type_of(operand).shape == node.shape();
            is_needed_whole[operand.index()] |= !is_map && !matches!(node.operation, Operation::View(_));
        }
    }
    izip!(is_swept, is_needed_whole).map(|(is_swept, is_needed_whole)| is_swept && !is_needed_whole).collect()
}

/// A start that the sizes decide.
pub(crate) fn known_start(graph: &Graph, start: Value, assumptions: &Assumptions) -> Option<Expr> {
    let node = graph.node(start);
    match &node.operation {
        Operation::Const(constant) => Some((constant.to_int().clamp(0, 1 << 60) as i64).into()),
        Operation::Position(size) => {
            let highest = Scalar::highest(node.dtype()).to_int().min(1 << 60) as i64;
            assumptions.within(size, &[], 0, highest).then(|| size.clone())
        }
        _ => None,
    }
}

/// `None` unless the window is all numbers. Then it takes no gather, and `mpi` can see which ranks it touches.
fn select_fixed_window(graph: &mut Graph, node: &Node, operands: &[Value], steps: &[u64]) -> Option<Value> {
    let extents = node.shape().iter().chain(&graph.type_of(operands[1]).shape);
    extents.map(Expr::as_constant).collect::<Option<Vec<_>>>()?;
    let no_sizes = Assumptions::new(&[]);
    let fixed = |&start: &Value| match &graph.node(start).operation {
        Operation::Position(size) if size.as_constant().is_none() => None,
        _ => known_start(graph, start, &no_sizes),
    };
    let starts: Vec<Expr> = operands[2..].iter().map(fixed).collect::<Option<_>>()?;
    Some(select_known_window(graph, node, [operands[0], operands[1]], (steps, &starts), &no_sizes))
}

/// As a padded view, whose interior a schedule can split off.
fn select_known_window(
    graph: &mut Graph,
    node: &Node,
    [base, values]: [Value; 2],
    (steps, starts): (&[u64], &[Expr]),
    assumptions: &Assumptions,
) -> Value {
    let counts = graph.type_of(values).shape.clone();
    let (mut indices, mut inside) = (Vec::new(), Expr::from(1));
    for (position, extent, count, &step, start) in
        izip!(axes(counts.len()), node.shape(), &counts, steps, starts)
    {
        if step == 1 && count == extent {
            indices.push(position);
            continue;
        }
        let (step, span) = (step as i64, (count - 1) * step as i64 + 1);
        let last_start = extent - &span;
        let offset = position - if assumptions.at_most(start, &last_start) { start } else { &last_start };
        inside = inside * offset.call(IndexOp::Inside, &span);
        if step > 1 {
            inside = inside * offset.modulo(step).call(IndexOp::Inside, 1);
        }
        indices.push(offset.call(IndexOp::Clamp, span).div_floor(step));
    }
    let written = izip!(broadcast_position(&axes(counts.len()), &counts), steps, starts);
    let written = written.map(|(index, &step, start)| start + index * step as i64).collect_vec();
    let accumulation = accumulation(graph, [base, values], &written);
    graph.build(|b| {
        let spread = |array: Value, at: &[Expr]| {
            b.typed(array).view(at.iter().map(|index| index.at(&indices)).collect(), node.shape())
        };
        let changed = match accumulation {
            Some((op, terms)) => {
                let terms = terms
                    .into_iter()
                    .map(|term| term.map_or(b.typed(base), |(array, at)| spread(array, &at)));
                b.map(op, &terms.collect_vec())
            }
            None => spread(values, &axes(counts.len())),
        };
        if inside == 1 {
            return changed.value;
        }
        b.typed(base).unless(b.position(inside, DType::I32, node.shape()).cast(DType::Bool), changed).value
    })
}

/// An array, and where it is read for each position of an update's values.
type Element = (Value, Vec<Expr>);

/// For `x[window] += y` and the like: the operation and its operands, with `None` for the window. A select can apply that to
/// the element that it has at hand, and need not compute the base again at a clamped position.
fn accumulation(
    graph: &Graph,
    [base, values]: [Value; 2],
    written: &[Expr],
) -> Option<(Op, Vec<Option<Element>>)> {
    let behind_views = |(mut value, mut at): Element| {
        while let Operation::View(indices) = &graph.node(value).operation
            && value != base
        {
            (value, at) = (graph.operands(value)[0], indices.iter().map(|index| index.at(&at)).collect());
        }
        (value, at)
    };
    let counts = &graph.type_of(values).shape;
    let (combined, at) = behind_views((values, broadcast_position(&axes(counts.len()), counts)));
    let Operation::Map(op @ (Op::Add | Op::Sub | Op::Mul | Op::Min | Op::Max)) =
        graph.node(combined).operation
    else {
        return None;
    };
    let terms = graph.operands(combined).into_iter().map(|operand| {
        let element = (operand, broadcast_position(&at, &graph.type_of(operand).shape));
        let (source, read) = behind_views(element.clone());
        (source != base || read != written).then_some(element)
    });
    let terms = terms.collect_vec();
    (combined != base && terms.contains(&None)).then_some((op, terms))
}

/// A start of any integer type, brought into `0..=last`.
fn clamped(start: Typed, last: Expr, index_type: DType) -> Typed {
    let highest = Scalar::highest(start.dtype()).to_int().min(1 << 60) as i64;
    start.min(start.builder.position(last.at_most(highest), start.dtype(), &[])).max(0).cast(index_type)
}

/// The positions along one axis of a shape, in an array that broadcasts to it.
fn positions<'a>(b: &'a GraphBuilder, shape: &[Expr], axis: usize, dtype: DType) -> Typed<'a> {
    let column = (axis..shape.len()).map(|other| if other == axis { shape[axis].clone() } else { 1.into() });
    b.position(Expr::axis(0), dtype, &column.collect_vec())
}

fn gather_slice(graph: &mut Graph, node: &Node, operands: &[Value], index_type: DType) -> Value {
    graph.build(|b| {
        let (mut gathered, extents) = (vec![b.typed(operands[0])], b.typed(operands[0]).shape());
        for (axis, (&start, count)) in operands[1..].iter().zip(node.shape()).enumerate() {
            let start = clamped(b.typed(start), &extents[axis] - count, index_type);
            let positions = positions(b, node.shape(), axis, index_type);
            gathered.push(if extents[axis] == *count { positions } else { positions + start });
        }
        b.shaped(Operation::Gather(IndexOp::Clamp), &gathered, node.shape().to_vec()).value
    })
}

fn select_window(
    graph: &mut Graph,
    node: &Node,
    operands: &[Value],
    steps: &[u64],
    index_type: DType,
) -> Value {
    graph.build(|b| {
        let (mut gathered, mut tests) = (vec![b.typed(operands[1])], Vec::new());
        for (axis, (&start, &step, count)) in izip!(&operands[2..], steps, gathered[0].shape()).enumerate() {
            let (step, positions) = (step as i64, positions(b, node.shape(), axis, index_type));
            if count == node.shape()[axis] {
                gathered.push(positions);
                continue;
            }
            let span = (&count - 1) * step + 1;
            let offset = positions - clamped(b.typed(start), &node.shape()[axis] - span, index_type);
            let index = offset.with(Op::FloorDiv, step).min(b.position(count - 1, index_type, &[])).max(0);
            tests.push((index * step).eq(offset));
            gathered.push(index);
        }
        let spread = b.shaped(Operation::Gather(IndexOp::Clamp), &gathered, node.shape().to_vec());
        let is_inside = tests.into_iter().reduce(|all, test| all & test);
        is_inside.map_or(spread, |is_inside| b.typed(operands[0]).unless(is_inside, spread)).value
    })
}

/// Each element finds the position of the last value that is sent to it, and fetches that.
fn select_sent(graph: &mut Graph, node: &Node, operands: &[Value]) -> Value {
    graph.build(|b| {
        let (values, shape) = (b.typed(operands[1]), b.typed(operands[1]).shape());
        let order = b.position(flatten(&axes(shape.len()), &shape), DType::I32, &shape);
        let row = values.view(unflatten(&Expr::axis(0), &shape), &[shape.iter().product()]);
        let sent = [order].into_iter().chain(operands[2..].iter().map(|&index| b.typed(index))).collect_vec();
        let last = b.shaped(Operation::Scatter(Combiner::Op(Op::Max)), &sent, node.shape().to_vec());
        let written = b.shaped(Operation::Gather(IndexOp::Clamp), &[row, last], node.shape().to_vec());
        written.unless(last.lt(0), b.typed(operands[0])).value
    })
}
