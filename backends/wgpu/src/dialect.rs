//! The expressions and statements of a legalised kernel, in WGSL.
//!
//! Constants are bound by `let`, which makes them run-time values that WGSL does not evaluate or range-check.

use fusewire_ir::kernel::{Address, AtomicOp, Kernel, Memory, Source, Value};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::source::{Dialect, Name, Text, infix, position};
use itertools::Itertools;

use crate::shader::{Layout, ROW};

pub(crate) struct Wgsl<'a> {
    pub kernel: &'a Kernel,
    pub buffers: Vec<Layout>,
    pub shared: Vec<Layout>,
    /// Where each scalar starts among the words of the arguments. A function has parameters instead.
    pub first_words: Option<Vec<usize>>,
}

fn literal(constant: Scalar) -> String {
    let dtype = constant.dtype();
    let long = if dtype.bytes() == 8 { "l" } else { "" };
    match dtype {
        DType::Bool => constant.to_string(),
        _ if dtype.is_float() || constant.to_int() < 0 => {
            format!("bitcast<{dtype}>({:#x}{long}u) /* {constant} */", constant.bits())
        }
        _ => format!("{constant}{long}{}", if dtype.is_signed() { 'i' } else { 'u' }),
    }
}

fn argument(dtype: DType, word: usize) -> String {
    match dtype {
        DType::U32 => format!("arguments.word{word}"),
        _ if dtype.bytes() == 4 => format!("bitcast<{dtype}>(arguments.word{word})"),
        _ => {
            format!("bitcast<{dtype}>(u64(arguments.word{word}) | (u64(arguments.word{}) << 32u))", word + 1)
        }
    }
}

impl Wgsl<'_> {
    fn layout(&self, at: &Address) -> Layout {
        match at.memory {
            Memory::Buffer(slot) => self.buffers[slot as usize],
            Memory::Shared(slot) => self.shared[slot as usize],
        }
    }

    /// The entry of the array, which may be a vector, that holds the element `step` after an address.
    fn entry(&self, at: &Address, step: usize) -> String {
        match self.layout(at).width() {
            1 => format!("{}[{}]", Name(at.memory), index(at, step)),
            width => format!("{}[{} >> {}u]", Name(at.memory), index(at, step), width.ilog2()),
        }
    }
}

fn index(at: &Address, step: usize) -> String {
    format!("u32({})", position(&Address { offset: at.offset + step as i32, ..*at }))
}

impl Dialect for Wgsl<'_> {
    const BARRIER: &'static str = "workgroupBarrier();";

    fn constant(&self, name: Name<Value>, _dtype: DType) -> String {
        format!("let {name}")
    }

    fn variable(&self, name: Name<Value>, dtype: DType) -> String {
        format!("var {name}: {dtype}")
    }

    fn pair(&self, name: &str) -> String {
        format!("let {name}")
    }

    fn source(&self, source: Source) -> String {
        let index = self.kernel.index_type;
        match source {
            Source::Constant(constant) => literal(constant),
            Source::Argument(slot) => match &self.first_words {
                Some(words) => argument(self.kernel.scalars[slot as usize], words[slot as usize]),
                None => format!("argument{slot}"),
            },
            Source::GroupId => format!("{} + {index}(group.y * {ROW}u + group.x)", argument(index, 0)),
            Source::LocalId => format!("{index}(item)"),
            other => unreachable!("the capabilities rule out {other:?}"),
        }
    }

    fn apply(&self, op: Op, dtype: DType, args: &[Name<Value>]) -> String {
        let (a, b) = (args[0], args[args.len() - 1]);
        match op {
            Op::Not if dtype == DType::Bool => format!("!{a}"),
            Op::Xor if dtype == DType::Bool => format!("{a} != {b}"),
            Op::Not => format!("~{a}"),
            Op::Sqrt | Op::Floor | Op::Ceil | Op::Trunc | Op::Round | Op::Min | Op::Max => {
                format!("{op}({})", args.iter().format(", "))
            }
            Op::MulAdd => format!("fma({})", args.iter().format(", ")),
            Op::MulHigh => format!("u32((u64({a}) * u64({b})) >> 32u)"),
            Op::Shl => format!("{a} << u32({b})"),
            Op::Shr => format!("{a} >> u32({b})"),
            Op::Select => format!("select({b}, {}, {a})", args[1]),
            // Mesa 22 gets the order of a constant and a sign-extended integer wrong, so a bias does the extending.
            Op::Cast(to @ (DType::I64 | DType::U64)) if dtype == DType::I32 => {
                format!("{to}(u64(bitcast<u32>({a}) ^ 0x80000000u) - 0x80000000lu)")
            }
            // naga extends by the sign of the new type, so the sign changes only after widening.
            Op::Cast(DType::I64) if dtype == DType::U32 => format!("i64(u64({a}))"),
            Op::Cast(to) => format!("{to}({a})"),
            Op::Bitcast(to) => format!("bitcast<{to}>({a})"),
            _ => format!("{a} {} {b}", infix(op).expect("other operations were expanded")),
        }
    }

    fn load(&self, text: &mut Text, at: &Address, results: &[Value]) -> Vec<String> {
        let steps = 0..results.len();
        match self.layout(at) {
            Layout::Atomics => steps.map(|step| format!("atomicLoad(&{})", self.entry(at, step))).collect(),
            Layout::Vectors(1) => steps.map(|step| self.entry(at, step)).collect(),
            Layout::Vectors(width) if results.len().is_multiple_of(width) => {
                let vector = |step: usize| format!("{}_all", Name(results[step / width * width]));
                for step in steps.clone().step_by(width) {
                    text.line(format!("let {} = {};", vector(step), self.entry(at, step)));
                }
                steps.map(|step| format!("{}[{}]", vector(step), step % width)).collect()
            }
            Layout::Vectors(width) => steps
                .map(|step| format!("{}[{} & {}u]", self.entry(at, step), index(at, step), width - 1))
                .collect(),
        }
    }

    fn store(&self, text: &mut Text, at: &Address, values: &[Value]) {
        let layout = self.layout(at);
        for (chunk, step) in values.chunks(layout.width()).zip((0..).step_by(layout.width())) {
            let (entry, names) = (self.entry(at, step), chunk.iter().copied().map(Name).format(", "));
            text.line(match layout {
                Layout::Atomics => format!("atomicStore(&{entry}, {names});"),
                Layout::Vectors(1) => format!("{entry} = {names};"),
                Layout::Vectors(width) => format!("{entry} = vec{width}({names});"),
            });
        }
    }

    fn shuffle(&self, _text: &mut Text, value: Value, from: Value, _result: Value) -> String {
        format!("subgroupShuffle({}, u32({}))", Name(value), Name(from))
    }

    fn atomic(&self, text: &mut Text, op: AtomicOp, at: &Address, value: Value, result: Value) -> String {
        let (entry, operand) = (self.entry(at, 0), Name(value));
        let AtomicOp::CompareExchange { expected } = op else {
            return format!("atomic{op:?}(&{entry}, {operand})");
        };
        // WGSL has only the exchange that may fail spuriously, so such a failure is tried again.
        let (old, expected) = (format!("{}_old", Name(result)), Name(expected));
        text.line(format!("var {old} = {expected};"));
        text.line("loop {");
        text.line(format!("let attempt = atomicCompareExchangeWeak(&{entry}, {expected}, {operand});"));
        text.line(format!("{old} = attempt.old_value;"));
        text.line(format!("if (attempt.exchanged || {old} != {expected}) {{ break; }}"));
        text.line("}");
        old
    }
}
