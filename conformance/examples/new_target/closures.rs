//! A back end for any machine that Rust runs on: it compiles a kernel to a tree of closures.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use fusewire::ir::kernel::{Address, AtomicOp, Block, Inst, Kernel, Lanes, Loop, Memory, Source, Value};
use fusewire::ir::{Capabilities, Family, Op};
use fusewire::runtime::Backend;
use fusewire::{Device, Result, Scalar};

/// A fold keeps this many totals, since one long chain of additions would be less accurate than is promised.
const STRANDS: usize = 16;

/// Several threads may read a buffer while others run, so its bytes are atomics.
type Bytes = Arc<[AtomicU8]>;

/// What a running group holds.
pub struct Frame<'a> {
    group: u64,
    scalars: &'a [Scalar],
    buffers: &'a [&'a Bytes],
    shared: Vec<Bytes>,
    values: Vec<Scalar>,
}

/// Runs some instructions, and gives false if they leave their loop.
type Step = Box<dyn Fn(&mut Frame) -> bool + Send + Sync>;

pub struct Closures(Device);

impl Closures {
    /// The CPU family's kernels have one work-item in a group, so there are no barriers to keep.
    pub fn new() -> Closures {
        Closures(Device::new("closures", "a tree of closures", false, Capabilities::new(Family::Cpu)))
    }
}

fn zeros(bytes: usize) -> Bytes {
    (0..bytes).map(|_| AtomicU8::new(0)).collect()
}

impl Backend for Closures {
    type Buffer = Bytes;
    type Code = (Kernel, Step);

    fn device(&self) -> &Device {
        &self.0
    }

    fn compile(&self, kernel: &Kernel) -> Result<(Kernel, Step)> {
        Ok((kernel.clone(), block(&kernel.body)))
    }

    fn listing(&self, _: &Kernel) -> Result<String> {
        Ok("a closure for each instruction".into())
    }

    fn allocate(&self, bytes: usize) -> Result<Bytes> {
        Ok(zeros(bytes))
    }

    fn write(&self, buffer: &mut Bytes, bytes: &[u8]) -> Result<()> {
        buffer.iter().zip(bytes).for_each(|(to, &from)| to.store(from, Relaxed));
        Ok(())
    }

    fn read(&self, buffer: &Bytes, bytes: &mut [u8]) -> Result<()> {
        buffer.iter().zip(bytes).for_each(|(from, to)| *to = from.load(Relaxed));
        Ok(())
    }

    unsafe fn launch(
        &self,
        (kernel, run): &Self::Code,
        groups: u64,
        buffers: &[&Bytes],
        scalars: &[Scalar],
    ) -> Result<()> {
        let shared =
            kernel.shared.iter().map(|array| zeros(array.len as usize * array.dtype.bytes())).collect();
        let values = kernel.types.iter().copied().map(Scalar::zero).collect();
        let mut frame = Frame { group: 0, scalars, buffers, shared, values };
        while frame.group < groups {
            run(&mut frame);
            frame.group += 1;
        }
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

impl Frame<'_> {
    fn of(&mut self, value: Value) -> &mut Scalar {
        &mut self.values[value.index()]
    }

    fn set_int(&mut self, value: Value, int: i128) {
        *self.of(value) = Scalar::from_int(self.of(value).dtype(), int);
    }

    /// The bytes of the element `field` places after an address, lowest first on a little-endian machine.
    fn element(&self, at: Address, field: usize, size: usize) -> &[AtomicU8] {
        let first = self.values[at.index.index()].to_int() + i128::from(at.offset);
        let memory = match at.memory {
            Memory::Buffer(slot) => self.buffers[slot as usize],
            Memory::Shared(slot) => &self.shared[slot as usize],
        };
        &memory[(first as usize + field) * size..][..size]
    }

    fn load(&mut self, at: Address, field: usize, into: Value) {
        let dtype = self.of(into).dtype();
        let bytes = self.element(at, field, dtype.bytes()).iter().rev();
        *self.of(into) =
            Scalar::from_bits(dtype, bytes.fold(0, |bits, byte| bits << 8 | u64::from(byte.load(Relaxed))));
    }

    fn store(&self, at: Address, field: usize, value: Scalar) {
        let bytes = self.element(at, field, value.dtype().bytes()).iter();
        bytes.zip(value.bits().to_le_bytes()).for_each(|(to, from)| to.store(from, Relaxed));
    }
}

fn step(run: impl Fn(&mut Frame) + Send + Sync + 'static) -> Step {
    Box::new(move |frame| {
        run(frame);
        true
    })
}

fn sequence(steps: Vec<Step>) -> Step {
    Box::new(move |frame| steps.iter().all(|step| step(frame)))
}

fn block(block: &Block) -> Step {
    sequence(block.iter().cloned().map(instruction).collect())
}

/// Copies values all at once.
fn moves(pairs: impl Iterator<Item = (Value, Value)>) -> Step {
    let (to, from): (Vec<Value>, Vec<Value>) = pairs.unzip();
    step(move |frame| {
        let values: Vec<Scalar> = from.iter().map(|&from| *frame.of(from)).collect();
        to.iter().zip(values).for_each(|(&to, value)| *frame.of(to) = value);
    })
}

fn instruction(inst: Inst) -> Step {
    match inst {
        Inst::Define { result, source } => step(move |frame| match source {
            Source::Constant(constant) => *frame.of(result) = constant,
            Source::Argument(slot) => *frame.of(result) = frame.scalars[slot as usize],
            Source::GroupId => frame.set_int(result, frame.group.into()),
            Source::LocalId => frame.set_int(result, 0),
            other => unreachable!("the capabilities rule out {other:?}"),
        }),
        Inst::Apply { result, op, args } => step(move |frame| {
            let operands = [0, 1, 2].map(|k| *frame.of(args[k.min(args.len() - 1)]));
            *frame.of(result) = op.evaluate(&operands[..args.len()]);
        }),
        Inst::Load { results, at } => {
            step(move |frame| (0..results.len()).for_each(|field| frame.load(at, field, results[field])))
        }
        Inst::Store { at, values } => step(move |frame| {
            (0..values.len()).for_each(|field| frame.store(at, field, frame.values[values[field].index()]));
        }),
        // Groups run one after another, so nothing can come between the load and the store.
        Inst::Atomic { result, op, at, value } => step(move |frame| {
            frame.load(at, 0, result);
            let [old, operand] = [result, value].map(|value| *frame.of(value));
            let arithmetic =
                [AtomicOp::Add, AtomicOp::Min, AtomicOp::Max, AtomicOp::And, AtomicOp::Or, AtomicOp::Xor];
            let plain = [Op::Add, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor];
            let new = match (op, arithmetic.iter().position(|&known| known == op)) {
                (_, Some(place)) => plain[place].evaluate(&[old, operand]),
                (AtomicOp::CompareExchange { expected }, _) if *frame.of(expected) != old => old,
                _ => operand,
            };
            frame.store(at, 0, new);
        }),
        Inst::If { condition, then, otherwise, results } => {
            let sides = [otherwise, then].map(|side| {
                sequence(vec![block(&side.body), moves(results.iter().copied().zip(side.yields))])
            });
            Box::new(move |frame| sides[frame.of(condition).bits() as usize](frame))
        }
        Inst::ExitUnless(condition) => Box::new(move |frame| frame.of(condition).is_true()),
        Inst::Loop(repeat) => serial_loop(repeat),
        Inst::Lanes(lanes) => lanes_loop(lanes),
        Inst::Barrier => sequence(Vec::new()),
        other => unreachable!("the capabilities rule out {other:?}"),
    }
}

fn serial_loop(Loop { index, start, end, step: stride, carried, body }: Loop) -> Step {
    let trip = sequence(vec![block(&body), moves(carried.iter().map(|it| (it.current, it.next)))]);
    let trips = step(move |frame| {
        let mut counts = (frame.of(start).to_int()..frame.of(end).to_int()).step_by(stride as usize);
        counts.all(|count| {
            frame.set_int(index, count);
            trip(frame)
        });
    });
    let enter = moves(carried.iter().map(|it| (it.current, it.initial)));
    sequence(vec![enter, trips, moves(carried.iter().map(|it| (it.result, it.current)))])
}

fn lanes_loop(Lanes { index, start, end, folds, body, .. }: Lanes) -> Step {
    let body = block(&body);
    step(move |frame| {
        let identities = folds.iter().filter_map(|fold| fold.op.identity(frame.of(fold.value).dtype()));
        let mut totals: Vec<[Scalar; STRANDS]> = identities.map(|identity| [identity; STRANDS]).collect();
        for (strand, lane) in (0..STRANDS).cycle().zip(frame.of(start).to_int()..frame.of(end).to_int()) {
            frame.set_int(index, lane);
            body(frame);
            for (totals, fold) in totals.iter_mut().zip(&folds) {
                totals[strand] = fold.op.evaluate(&[totals[strand], *frame.of(fold.value)]);
            }
        }
        for ([first, others @ ..], fold) in totals.into_iter().zip(&folds) {
            *frame.of(fold.result) = others.into_iter().fold(first, |a, b| fold.op.evaluate(&[a, b]));
        }
    })
}
