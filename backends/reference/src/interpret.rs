//! What each operation of the graph means.

use std::cell::Cell;
use std::rc::Rc;

use fusewire_ir::Scalar;
use fusewire_ir::graph::{Graph, Node, Operation, Value};
use fusewire_ir::index::{Expr, Var};
use fusewire_runtime::{Arguments, Error, ErrorKind, Result, check_interrupt};
use smallvec::SmallVec;

use crate::domain::{Domain, Store, unpack};
use crate::scalar_code::{Item, MAX_DOUBTFUL_TRIPS, ScalarCode};
use crate::tensor::{Shared, Tensor, for_each_position};

/// What a graph gives.
pub struct Outcome<D: Domain> {
    /// The elements of each output.
    pub outputs: Vec<D::Store>,
    /// Whether a check might have failed, though none was sure to.
    pub may_fail: bool,
}

/// Verifies a graph and runs it, with elements of any domain.
pub fn interpret<D: Domain>(domain: &D, graph: &Graph, arguments: &Arguments) -> Result<Outcome<D>> {
    graph.verify()?;
    arguments.check(graph)?;
    let interpreter = Interpreter { domain, sizes: &arguments.sizes, may_fail: Cell::new(false) };
    let input = |slot: usize, node: &Node| {
        let (host, dtype) = (arguments.arrays[slot].to_host()?, node.dtype());
        let element = |offset, _: &[usize]| unpack(dtype, host.bytes(), offset).into();
        Tensor::from_fn(dtype, &interpreter.extents(node.shape()), element).map(Rc::new)
    };
    let owned = |output: Shared<D>| {
        Rc::try_unwrap(output)
            .or_else(|same| Tensor::from_fn(same.dtype, &same.shape, |offset, _| same.store.get(offset)))
    };
    let outputs = interpreter.graph(graph, &input, &arguments.scalars)?;
    let outputs = outputs.into_iter().map(|output| Ok(owned(output)?.store)).collect::<Result<_>>()?;
    Ok(Outcome { outputs, may_fail: interpreter.may_fail.get() })
}

pub(crate) struct Interpreter<'a, D> {
    pub domain: &'a D,
    pub sizes: &'a [u64],
    may_fail: Cell<bool>,
}

impl<D: Domain> Interpreter<'_, D> {
    pub fn extents(&self, shape: &[Expr]) -> Vec<usize> {
        shape.iter().map(|extent| extent.evaluate(self.sizes) as usize).collect()
    }

    fn graph(
        &self,
        graph: &Graph,
        input: &dyn Fn(usize, &Node) -> Result<Shared<D>>,
        parameters: &[Scalar],
    ) -> Result<Vec<Shared<D>>> {
        let mut uses: Vec<usize> = graph.nodes().map(|(value, _)| graph.use_count(value)).collect();
        graph.roots().for_each(|root| uses[root.index()] += 1);
        let mut results: Vec<Vec<Shared<D>>> = Vec::with_capacity(graph.len());
        let get =
            |results: &[Vec<Shared<D>>], value: Value| results[value.index()][value.output as usize].clone();
        for (value, node) in graph.nodes() {
            check_interrupt()?;
            let operands: Vec<_> = graph.operands(value).iter().map(|&old| get(&results, old)).collect();
            results.push(match &node.operation {
                Operation::Input(slot) => vec![input(*slot as usize, node)?],
                Operation::Repeat(body) => self.repeat(body, operands)?,
                _ => self.node(node, &operands, parameters)?.into_iter().map(Rc::new).collect(),
            });
            for operand in graph.operands(value) {
                uses[operand.index()] -= 1;
                if uses[operand.index()] == 0 {
                    results[operand.index()].clear();
                }
            }
        }
        for check in &graph.checks {
            match self.domain.span(get(&results, check.holds).get([])) {
                (_, 0) => return Err((&check.failure).into()),
                (0, _) => self.may_fail.set(true),
                _ => {}
            }
        }
        Ok(graph.outputs.iter().map(|&output| get(&results, output)).collect())
    }

    fn node(&self, node: &Node, operands: &[Shared<D>], parameters: &[Scalar]) -> Result<Vec<Tensor<D>>> {
        let zeros = node.types.iter().map(|ty| Tensor::zeros(ty.dtype, &self.extents(&ty.shape)));
        let mut all: Vec<Tensor<D>> = zeros.collect::<Result<_>>()?;
        let (results, domain) = (&mut all[..], self.domain);
        let index_at = |index: &Expr, position: &[usize]| {
            index.evaluate_with(&|var| match var {
                Var::Axis(axis) => position[axis as usize] as i128,
                Var::Size(symbol) => self.sizes[symbol as usize].into(),
                Var::Value(_) => unreachable!("a verified graph has no {var:?}"),
            })
        };
        match &node.operation {
            Operation::Parameter(slot) => fill(results, |_| parameters[*slot as usize].into()),
            Operation::Const(constant) => fill(results, |_| (*constant).into()),
            Operation::Position(expr) => {
                fill(results, |at| Scalar::from_int(node.dtype(), index_at(expr, at)).into())
            }
            Operation::Map(op) => fill(results, |at| {
                let elements: SmallVec<[_; 3]> = operands.iter().map(|array| array.broadcast(at)).collect();
                domain.apply(*op, &elements)
            }),
            Operation::View(indices) => {
                fill(results, |at| operands[0].get(indices.iter().map(|index| index_at(index, at) as usize)))
            }
            Operation::Gather(rule) => fill(results, |at| {
                operands[0].gather(domain, *rule, operands[1..].iter().map(|index| index.broadcast(at)))
            }),
            Operation::Slice => self.slice(operands, &mut results[0]),
            Operation::Update { steps } => self.update(steps, operands, &mut results[0]),
            Operation::Put => self.put(operands, &mut results[0]),
            Operation::While(body) => self.each_loop(body, operands, results),
            Operation::Reduce { combiner, axes } => self.reduce(combiner, axes, operands, results),
            Operation::Scan { combiner, axis } => self.scan(combiner, *axis, operands, results),
            Operation::Scatter(combiner) => self.scatter(combiner, operands, &mut results[0]),
            Operation::Library(library) => self.library(library, operands, results)?,
            Operation::Sort => self.sort(operands, results),
            Operation::Kernel { extent, statements, body } => {
                self.kernel(&self.extents(extent), statements, body, operands, results)?
            }
            other => {
                return Err(Error::new(ErrorKind::Unsupported, format!("`reference` cannot run {other}")));
            }
        }
        Ok(all)
    }

    fn each_loop(&self, body: &Graph, operands: &[Shared<D>], results: &mut [Tensor<D>]) {
        let (mut code, whole) =
            (ScalarCode::new(self.domain, body, self.sizes), body.whole_inputs(operands.len()));
        let mut used = vec![false; operands.len()];
        used[..=results.len()].fill(true);
        for (_, node) in body.nodes() {
            if let Operation::Input(slot) = node.operation {
                used[slot as usize] = true;
            }
        }
        for_each_position(&results[0].shape.clone(), |offset, position| {
            // An operand that the body never reads need not broadcast.
            let inputs =
                operands.iter().enumerate().map(|(slot, operand)| match whole[slot] || !used[slot] {
                    true => Item::Whole(operand),
                    false => Item::Element(operand.broadcast(position)),
                });
            put(results, offset, code.run_loop(inputs.collect()));
        });
    }

    fn repeat(&self, body: &Graph, operands: Vec<Shared<D>>) -> Result<Vec<Shared<D>>> {
        let (domain, states) = (self.domain, body.outputs.len() - 1);
        let [(least, most), mut go_on] = [0, 1].map(|slot| domain.span(operands[slot].get([])));
        let mut inputs = operands[2..].to_vec();
        let (mut ended, mut doubtful_trips) = (None, 0);
        let end_here = |ended: Option<Vec<Shared<D>>>, state: &[Shared<D>]| {
            let Some(earlier) = ended else { return Ok(state.to_vec()) };
            let either = |(a, b): (&Shared<D>, Shared<D>)| {
                let element = |at, _: &[usize]| domain.either(a.store.get(at), b.store.get(at));
                Tensor::from_fn(a.dtype, &a.shape, element).map(Rc::new)
            };
            state.iter().zip(earlier).map(either).collect()
        };
        for trip in 0..most as i32 {
            match go_on {
                (_, 0) => break,
                (1, _) if trip < least as i32 => {}
                _ => ended = Some(end_here(ended, &inputs[..states])?),
            }
            doubtful_trips += usize::from(ended.is_some());
            if doubtful_trips > MAX_DOUBTFUL_TRIPS {
                self.may_fail.set(true);
                let anything = |state: &Shared<D>| {
                    Tensor::from_fn(state.dtype, &state.shape, |_, _| domain.anything(state.dtype))
                };
                return inputs[..states].iter().map(|state| anything(state).map(Rc::new)).collect();
            }
            let outputs =
                match (self.graph(body, &|slot, _| Ok(inputs[slot].clone()), &[trip.into()]), &ended) {
                    (Err(error), Some(ended)) if error.kind().is_failed_check() => {
                        self.may_fail.set(true);
                        return Ok(ended.clone());
                    }
                    (outputs, _) => outputs?,
                };
            go_on = domain.span(outputs[0].get([]));
            inputs[..states].clone_from_slice(&outputs[1..]);
        }
        end_here(ended, &inputs[..states])
    }
}

fn fill<D: Domain>(results: &mut [Tensor<D>], mut element: impl FnMut(&[usize]) -> D::Element) {
    let Tensor { shape, store, .. } = &mut results[0];
    for_each_position(shape, |offset, position| store.set(offset, element(position)));
}

/// Writes one element of each result.
pub(crate) fn put<D: Domain>(
    results: &mut [Tensor<D>],
    offset: usize,
    elements: impl IntoIterator<Item = D::Element>,
) {
    results.iter_mut().zip(elements).for_each(|(result, element)| result.store.set(offset, element));
}
