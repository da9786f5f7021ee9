//! The oracle: the reference interpreter, with an interval in place of each element.

mod arithmetic;
mod interval;
#[cfg(test)]
mod tests;
mod totals;

use std::sync::{Arc, Mutex};

use fusewire::ir::graph::{Combiner, Graph, Operation};
use fusewire::ir::index::Expr;
use fusewire::ir::{Capabilities, Family, Op, Rounding};
use fusewire::runtime::{Arguments, Data, Evaluator, HostData};
use fusewire::{DType, Device, DynArray, Explanation, Passes, Result, Scalar, Stats, Target};
use fusewire_reference::{Domain, Total, apply_reproducibly, interpret, rank};
pub(crate) use interval::{Format, Interval, Sharpness};
use smallvec::SmallVec;

use crate::generate::stored_shape;

/// The values that a device may give. On a reproducible one, only the bits of a NaN leave more than one.
struct Intervals {
    rounding: Rounding,
    reproducible: bool,
}

impl Intervals {
    fn of(device: &Device) -> Intervals {
        Intervals { rounding: device.capabilities.rounding, reproducible: device.capabilities.reproducible }
    }
}

impl Domain for Intervals {
    type Element = Interval;
    type Store = Vec<Interval>;

    fn apply(&self, op: Op, operands: &[Interval]) -> Interval {
        let values = operands.iter().map_while(|&operand| self.only_value(operand));
        match values.collect::<SmallVec<[Scalar; 3]>>() {
            values if values.len() == operands.len() && !matches!(op, Op::Bitcast(_)) => {
                apply_reproducibly(op, &values).into()
            }
            _ => arithmetic::apply(self.rounding, op, operands),
        }
    }

    fn only_value(&self, element: Interval) -> Option<Scalar> {
        (self.reproducible && element.is_single()).then(|| element.any_value())
    }

    fn is_reproducible(&self) -> bool {
        self.reproducible
    }

    fn span(&self, element: Interval) -> (i128, i128) {
        let nan = || rank(f64::NAN.into());
        let [least, most] = element.ends().map_or_else(|| [nan(); 2], |ends| ends.map(rank));
        (least, if element.nan { nan() } else { most })
    }

    fn either(&self, a: Interval, b: Interval) -> Interval {
        a.or(b)
    }

    fn anything(&self, dtype: DType) -> Interval {
        Interval::anything(dtype)
    }

    fn total(&self, combiner: &Combiner, types: &[DType]) -> Option<Box<dyn Total<Interval>>> {
        let op = match combiner {
            Combiner::Op(op) => Some(*op),
            Combiner::Custom { body, .. } => sole_operation(body),
            Combiner::Products => None,
        };
        match (op, combiner) {
            (Some(Op::Add), _) if types[0].is_float() => {
                Some(Box::new(totals::Sum::new(types[0], self.rounding)))
            }
            (Some(Op::Mul), _) if types[0].is_float() => Some(Box::new(totals::Product::new(
                types[0],
                self.rounding,
                matches!(combiner, Combiner::Op(_)),
            ))),
            (_, Combiner::Custom { .. }) if combiner.rounds(types[0]) => {
                Some(Box::new(totals::Unbounded(types.into())))
            }
            _ => None,
        }
    }
}

/// The operation, if a combiner only applies one to its two inputs.
fn sole_operation(body: &Graph) -> Option<Op> {
    let [output] = body.outputs[..] else { return None };
    let operands = body.operands(output);
    let reads = |slot| operands.iter().any(|&operand| body.node(operand).operation == Operation::Input(slot));
    match body.node(output).operation {
        Operation::Map(op) if reads(0) && reads(1) => Some(op),
        _ => None,
    }
}

/// What a target should do with a program.
#[derive(Default)]
pub(crate) struct Expectation {
    /// The graph that was evaluated last, and what it was applied to.
    pub program: (Graph, Arguments),
    /// The shape and the elements of each output; `None` if a check must fail.
    pub outputs: Option<Vec<(Vec<usize>, Vec<Interval>)>>,
    pub may_fail: bool,
    /// Whether a size depends on a value that is in doubt, so that not even the shapes are known.
    pub sizes_in_doubt: bool,
}

/// Evaluates arrays as a target with this device may.
pub(crate) fn expect(
    device: &Device,
    evaluate: impl FnOnce(&Target) -> Result<Vec<DynArray>>,
) -> Result<Expectation> {
    let log = Arc::new(Mutex::new(Log::default()));
    let mut device = device.clone();
    if device.capabilities.reproducible {
        // Routines are then defined as for `reference`, so the device cannot have a say in the right answer.
        let own = std::mem::replace(&mut device.capabilities, Capabilities::new(Family::Cpu));
        (device.capabilities.types, device.capabilities.reproducible) = (own.types, true);
    }
    let evaluated = evaluate(&Target::new(Oracle { device, log: log.clone() }));
    let Log { mut expectation, latest } = std::mem::take(&mut *log.lock().expect("no panic"));
    match evaluated {
        Ok(results) => {
            let shapes = results.iter().map(stored_shape).collect::<Result<Vec<_>>>()?;
            expectation.outputs = Some(shapes.into_iter().zip(latest).collect());
        }
        Err(error) if error.kind().is_failed_check() || expectation.sizes_in_doubt => {}
        Err(error) => return Err(error),
    }
    Ok(expectation)
}

/// The same for a graph.
pub(crate) fn expect_graph(device: &Device, graph: &Graph, arguments: &Arguments) -> Result<Expectation> {
    let failing = Expectation { program: (graph.clone(), arguments.clone()), ..Expectation::default() };
    let outcome = match interpret(&Intervals::of(device), graph, arguments) {
        Err(error) if error.kind().is_failed_check() => return Ok(failing),
        outcome => outcome?,
    };
    let extent = |extent: &Expr| extent.evaluate(&arguments.sizes) as usize;
    let shapes = graph.outputs.iter().map(|&output| graph.type_of(output).shape.iter().map(extent).collect());
    Ok(Expectation {
        outputs: Some(shapes.zip(outcome.outputs).collect()),
        may_fail: outcome.may_fail,
        ..failing
    })
}

/// What a device with this rounding may give for one operation on plain values.
pub(crate) fn allowed(rounding: Rounding, op: Op, operands: &[Scalar]) -> Interval {
    let intervals = [operands[0], operands[operands.len() - 1]].map(Interval::from);
    arithmetic::apply(rounding, op, &intervals[..operands.len()])
}

#[derive(Default)]
struct Log {
    expectation: Expectation,
    latest: Vec<Vec<Interval>>,
}

/// Logs the intervals, and hands the array library one value from each. That library evaluates more than once
/// when a size depends on the data.
struct Oracle {
    device: Device,
    log: Arc<Mutex<Log>>,
}

impl Evaluator for Oracle {
    fn device(&self) -> &Device {
        &self.device
    }

    fn import(&self, data: &Data) -> Result<Data> {
        Ok(data.clone())
    }

    fn evaluate(&self, graph: &Graph, arguments: &Arguments, _: &Passes) -> Result<Vec<Data>> {
        let log = &mut *self.log.lock().expect("no panic");
        log.expectation.program = (graph.clone(), arguments.clone());
        log.expectation.sizes_in_doubt |= log.latest.iter().flatten().any(|element| !element.is_single());
        let outcome = interpret(&Intervals::of(&self.device), graph, arguments)?;
        log.expectation.may_fail |= outcome.may_fail;
        log.latest = outcome.outputs;
        Ok(log.latest.iter().map(|elements| Arc::new(any_values(elements)) as Data).collect())
    }

    fn explain(&self, graph: &Graph, arguments: &Arguments, _: &Passes) -> Result<Explanation> {
        Ok(Explanation::new(graph, arguments))
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }

    fn stats(&self) -> Stats {
        Stats::default()
    }
}

fn any_values(elements: &[Interval]) -> HostData {
    let dtype = elements.first().map_or(DType::U8, |first| first.dtype);
    pack(dtype, elements.iter().map(|element| element.any_value()))
}

pub(crate) fn pack(dtype: DType, elements: impl Iterator<Item = Scalar>) -> HostData {
    let bits = elements.map(Scalar::bits);
    match dtype.bytes() {
        1 => HostData::new(bits.map(|bits| bits as u8).collect()),
        2 => HostData::new(bits.map(|bits| bits as u16).collect()),
        4 => HostData::new(bits.map(|bits| bits as u32).collect()),
        _ => HostData::new(bits.collect::<Vec<u64>>()),
    }
}
