//! Kernels as OpenCL C.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use fusewire_ir::kernel::{self, Address, AtomicOp, Inst, Kernel, Memory, Source, TileProduct, Value, walk};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::source::{Dialect, Name, Text, infix, position};
use fusewire_runtime::{Floats, Quirks};
use itertools::Itertools;

use crate::cut_loops;
use crate::devices::Found;

pub(crate) const RECIPROCAL_ROOT: &str = include_str!("reciprocal_root.cl");
const AMPERE: &str = include_str!("ampere.cl");

/// Constants are passed only up to this many arguments, which is half of what NVIDIA allows.
const MAX_ARGUMENTS: usize = 256;

/// With more calls than this, inlining them takes a driver too long.
const MAX_INLINED_CALLS: usize = 48;

/// How much of NVIDIA's assembly language a device's source may hold.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Ptx {
    None,
    Basic,
    /// That of compute capability 8.
    Ampere,
}

/// A kernel's source. Its function takes the kernel's buffers and its scalars, some zeros, its constants, and the number of
/// the range's first group.
pub(crate) struct EntryPoint {
    /// It follows from the rest, so a kernel can be found in a binary that holds several.
    pub name: String,
    pub group_size: u32,
    /// The type of a group's number.
    pub index_type: DType,
    /// The slots of the `uint`s that legalisation added.
    pub zeros: Range<u32>,
    /// They are `double`s.
    pub constants: Vec<Scalar>,
    /// Whether it has the [probe](cut_loops::PROBE), and then takes that word last of all.
    pub reports_cut_loops: bool,
    /// What must come before it.
    needs: Vec<String>,
    text: String,
}

/// The source of a program with these functions.
pub(crate) fn program(functions: &[EntryPoint]) -> String {
    let needs = functions.iter().flat_map(|function| function.needs.iter().map(String::as_str)).unique();
    let texts = functions.iter().unique_by(|function| &function.name).map(|function| &*function.text);
    ["#pragma OPENCL FP_CONTRACT OFF\n"].into_iter().chain(needs).chain(texts).collect()
}

pub(crate) fn function(kernel: &Kernel, found: &Found) -> EntryPoint {
    let (mut quirks, ptx) = (Quirks::default(), found.ptx);
    quirks.emulated = found.device.capabilities.emulated;
    (quirks.loses_negations, quirks.miscompares_extremes) = (true, true);
    if found.is_mesa {
        (quirks.mishandles_zero_products, quirks.floats) = (true, Floats::Incomplete);
    }
    quirks.divides_slowly = found.rounds_correctly;
    let split = kernel.scalars.iter().filter(|&&dtype| quirks.emulated.includes(dtype)).count();
    let passed = kernel.buffers.len() + kernel.scalars.len() + split;
    let kernel = &quirks.legalise(kernel);
    let dialect = OpenClC {
        kernel,
        ptx,
        misjoins_bytes: found.is_mesa,
        reciprocal_roots: if ptx >= Ptx::Basic { reciprocal_roots(kernel) } else { HashMap::new() },
        constants: if ptx >= Ptx::Basic { long_constants(kernel) } else { Vec::new() },
        inlines: kernel.calls().len() <= MAX_INLINED_CALLS,
    };
    let called = quirks.subroutines(kernel);
    let definitions = called.iter().map(|(function, code)| dialect.definition(function, code));
    let needs = dialect.needs().into_iter().map(String::from).chain(definitions).collect();
    let has_loop = |code: &Kernel| code.contains(|inst| matches!(inst, Inst::Loop(_)));
    let reports_cut_loops =
        found.cuts_loops && (has_loop(kernel) || called.iter().any(|(_, code)| has_loop(code)));
    let attributes = format!("kernel __attribute__((reqd_work_group_size({}, 1, 1)))", kernel.group_size);
    let rest = parameters_and_body(&dialect, reports_cut_loops);
    let mut hasher = DefaultHasher::new();
    [&attributes, &rest].iter().for_each(|part| hasher.write(part.as_bytes()));
    let name = format!("fused_{:016x}", hasher.finish());
    EntryPoint {
        text: format!("{attributes}\nvoid {name}{rest}"),
        name,
        group_size: kernel.group_size,
        index_type: kernel.index_type,
        zeros: passed as u32..(kernel.buffers.len() + kernel.scalars.len()) as u32,
        needs,
        constants: dialect.constants,
        reports_cut_loops,
    }
}

fn parameters_and_body(dialect: &OpenClC, reports_cut_loops: bool) -> String {
    let (kernel, mut text) = (dialect.kernel, Text::default());
    // A load through a restricted pointer may be moved past a barrier.
    let restrict = if kernel.barriers_order_buffers || prefetches(kernel) { "" } else { "restrict " };
    let buffers = kernel.buffers.iter().zip(0..).map(|(binding, slot)| {
        let access = if binding.writable { "" } else { "const " };
        format!("global {access}{} *{restrict}{}", stored(binding.dtype), Name(Memory::Buffer(slot)))
    });
    let scalars =
        kernel.scalars.iter().zip(0..).map(|(&dtype, slot)| format!("{} argument{slot}", stored(dtype)));
    let constants = (0..dialect.constants.len()).map(|slot| format!("double constant{slot}"));
    let first_group = format!("{} first_group", stored(kernel.index_type));
    let flag = reports_cut_loops.then(|| cut_loops::PARAMETER.into());
    text.line(format!(
        "({}) {{",
        buffers.chain(scalars).chain(constants).chain([first_group]).chain(flag).format(", ")
    ));
    for (array, slot) in kernel.shared.iter().zip(0..) {
        let (element, name, len) = (stored(array.dtype), Name(Memory::Shared(slot)), array.len.max(1));
        text.line(format!(
            "local {element} {name}[{len}] __attribute__((aligned({})));",
            4 * array.dtype.bytes()
        ));
    }
    text.body(kernel, dialect);
    if reports_cut_loops {
        cut_loops::PROBE.lines().for_each(|line| text.line(line));
    }
    text.line("}");
    text.finish()
}

/// The `f64`s that fit in no instruction of NVIDIA's. As a literal each takes two more at every use, and as an argument one.
fn long_constants(kernel: &Kernel) -> Vec<Scalar> {
    let constants = kernel.body.iter().filter_map(|inst| match inst {
        Inst::Define { source: Source::Constant(constant), .. } => Some(*constant),
        _ => None,
    });
    let is_long =
        |it: &Scalar| it.dtype() == DType::F64 && it.to_float().is_finite() && it.bits() as u32 != 0;
    let room = MAX_ARGUMENTS.saturating_sub(kernel.buffers.len() + kernel.scalars.len());
    constants.filter(is_long).take(room).collect()
}

/// The operand of each root, by the operands of a division of 1 by that root.
fn reciprocal_roots(kernel: &Kernel) -> HashMap<[Value; 2], Value> {
    let (mut ones, mut roots, mut found) = (Vec::new(), HashMap::new(), HashMap::new());
    walk(&kernel.body, &mut |inst| match inst {
        Inst::Define { result, source: Source::Constant(constant) } if *constant == Scalar::from(1f32) => {
            ones.push(*result)
        }
        Inst::Apply { result, op: Op::Sqrt, args } => _ = roots.insert(*result, args[0]),
        Inst::Apply { op: Op::Div, args, .. } if ones.contains(&args[0]) => {
            found.extend(roots.get(&args[1]).map(|&operand| ([args[0], args[1]], operand)));
        }
        _ => {}
    });
    found
}

/// Whether a loop loads from a buffer after its last store before a barrier, so as to work while the load is under way.
fn prefetches(kernel: &Kernel) -> bool {
    kernel.contains(|inst| {
        let Inst::Loop(repeat) = inst else { return false };
        let earlier = repeat.body.iter().rev().skip_while(|inst| !matches!(inst, Inst::Barrier));
        earlier
            .take_while(|inst| !matches!(inst, Inst::Store { .. }))
            .any(|inst| matches!(inst, Inst::Load { at: Address { memory: Memory::Buffer(_), .. }, .. }))
    })
}

/// The type of an element or an argument.
fn stored(dtype: DType) -> &'static str {
    match dtype {
        DType::I8 => "char",
        DType::I16 => "short",
        DType::I32 => "int",
        DType::I64 => "long",
        DType::Bool | DType::U8 => "uchar",
        DType::U16 => "ushort",
        DType::U32 => "uint",
        DType::U64 => "ulong",
        DType::F32 => "float",
        DType::F64 => "double",
        _ => unreachable!("the capabilities have no {dtype}"),
    }
}

/// The type of a value.
fn held(dtype: DType) -> &'static str {
    if dtype == DType::Bool { "bool" } else { stored(dtype) }
}

fn literal(constant: Scalar) -> String {
    let dtype = constant.dtype();
    let bits = format!("{:#x}{}", constant.bits(), if dtype.bytes() == 8 { "UL" } else { "U" });
    if !constant.to_float().is_finite() {
        // PoCL drops a store that it can see to come from converting NaN. A launch has one axis, so this is 0.
        let unsigned = stored(dtype.unsigned());
        format!("as_{}(({unsigned}){bits} ^ ({unsigned})get_group_id(1)) /* {constant} */", stored(dtype))
    } else if dtype.is_float() || constant.to_int() < 0 {
        format!("as_{}(({}){bits}) /* {constant} */", stored(dtype), stored(dtype.unsigned()))
    } else if dtype.bytes() == 8 {
        format!("{constant}UL")
    } else if dtype == DType::U32 {
        format!("{constant}U")
    } else {
        constant.to_string()
    }
}

/// The operations that could overflow are done in an unsigned type, and one that C does not promote to `int`.
fn integer(op: Op, dtype: DType, a: Name<Value>, b: Name<Value>) -> Option<String> {
    let result = op.returns(dtype);
    let wide = if result.bytes() == 8 { "ulong" } else { "uint" };
    let wrapped = match op {
        Op::Add | Op::Sub | Op::Mul | Op::Shl => format!("({wide}){a} {} ({wide}){b}", infix(op)?),
        Op::Cast(DType::I16 | DType::U16) => format!("(uint){a}"),
        Op::MulHigh => return Some(format!("mul_hi({a}, {b})")),
        Op::Min | Op::Max => return Some(format!("{op}({a}, {b})")),
        _ => return None,
    };
    // NVIDIA's assembler does not wrap a 16-bit negation, wherever its compiler finds one, unless some other
    // operation follows. A launch has one axis, so this one changes nothing.
    let wrapped = if result.bytes() == 2 { format!("({wrapped}) ^ (uint)get_group_id(1)") } else { wrapped };
    Some(format!("as_{}(({})({wrapped}))", stored(result), stored(result.unsigned())))
}

fn float(op: Op, dtype: DType, args: &[Name<Value>]) -> Option<String> {
    let (a, b, bits) = (args[0], args[args.len() - 1], stored(dtype.unsigned()));
    let merged = |operator| format!("as_{}(as_{bits}({a}) {operator} as_{bits}({b}))", stored(dtype));
    Some(match op {
        Op::Neg => format!("-{a}"),
        Op::Abs => format!("fabs({a})"),
        Op::Round => format!("rint({a})"),
        Op::Sqrt | Op::Floor | Op::Ceil | Op::Trunc => format!("{op}({a})"),
        Op::MulAdd => format!("fma({})", args.iter().format(", ")),
        // Where neither is less, an or of the bits gives NaN if there is one, and otherwise prefers -0.
        Op::Min => format!("{a} < {b} ? {a} : {b} < {a} ? {b} : {}", merged('|')),
        Op::Max => {
            format!("{a} > {b} ? {a} : {b} > {a} ? {b} : {a} == {b} ? {} : {}", merged('&'), merged('|'))
        }
        // NVIDIA's conversions from or to 64 bits do not make 0 of NaN.
        Op::Cast(to) if to.is_integer() => format!("isnan({a}) ? 0 : convert_{}_sat({a})", stored(to)),
        _ => return None,
    })
}

/// Where two paths join, and one brings a constant and the other a byte that was widened to an `int`, Mesa narrows the
/// constant to 16 bits, and LLVM then crashes. So no `?:` has a byte for a side, and widening is hidden by a zero.
/// If the other is a float that came from 8 or 16 bits, it takes the constant's bits as a half for an integer's.
fn around_byte_joins(op: Op, dtype: DType, args: &[Name<Value>]) -> Option<String> {
    let is_byte = |dtype| matches!(dtype, DType::I8 | DType::U8);
    let a = args[0];
    Some(match op {
        Op::Select if is_byte(dtype) => format!("select({}, {}, (uchar){a})", args[2], args[1]),
        Op::Cast(to) if is_byte(to) && dtype.is_float() => {
            format!("convert_{}_sat(isnan({a}) ? 0 : {a})", stored(to))
        }
        Op::Cast(to) if is_byte(dtype) && to.is_integer() && to.bytes() >= 4 => {
            format!("({0}){a} ^ ({0})get_group_id(1)", stored(to))
        }
        Op::Cast(DType::F32) if dtype.is_integer() && dtype.bytes() <= 2 => {
            format!("(float)((int){a} ^ (int)get_group_id(1))")
        }
        _ => return None,
    })
}

struct OpenClC<'a> {
    kernel: &'a Kernel,
    ptx: Ptx,
    /// Whether it needs [`around_byte_joins`].
    misjoins_bytes: bool,
    reciprocal_roots: HashMap<[Value; 2], Value>,
    /// Those that are passed as arguments.
    constants: Vec<Scalar>,
    /// Whether the compiler may copy a function to each call.
    inlines: bool,
}

impl OpenClC<'_> {
    fn definition(&self, function: &kernel::Subroutine, code: &Kernel) -> String {
        let (mut text, attribute) =
            (Text::default(), if self.inlines { "" } else { "__attribute__((noinline)) " });
        let parameters = (0..code.scalars.len()).map(|slot| format!("uint argument{slot}"));
        text.line(format!("{attribute}uint2 {}({}) {{", self.callee(function), parameters.format(", ")));
        let dialect =
            OpenClC { kernel: code, reciprocal_roots: HashMap::new(), constants: Vec::new(), ..*self };
        text.function_body(code, &dialect, "(uint2)");
        text.line("}");
        text.finish()
    }

    fn needs(&self) -> Vec<&'static str> {
        let kernel = self.kernel;
        let is_amperes = |inst: &Inst| match inst {
            Inst::Apply { result, op, .. } => self.ampere_function(*op, kernel.type_of(*result)).is_some(),
            _ => false,
        };
        let is_wide_atomic = |inst: &Inst| match inst {
            Inst::Atomic { value, .. } => matches!(kernel.type_of(*value), DType::I64 | DType::U64),
            _ => false,
        };
        let needs = [
            (!self.reciprocal_roots.is_empty(), RECIPROCAL_ROOT),
            (kernel.contains(is_amperes), AMPERE),
            (
                kernel.contains(is_wide_atomic),
                "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n",
            ),
        ];
        needs.into_iter().filter_map(|(needed, text)| needed.then_some(text)).collect()
    }

    /// The function in [`AMPERE`] that does an operation, if the device takes those.
    fn ampere_function(&self, op: Op, dtype: DType) -> Option<String> {
        match op {
            _ if self.ptx < Ptx::Ampere => None,
            Op::Widen(half) => Some(format!("widen_{half}")),
            Op::Narrow(half) => Some(format!("narrow_{half}")),
            Op::Min | Op::Max if dtype == DType::F32 => Some(format!("{op}_or_nan")),
            _ => None,
        }
    }

    /// The type of `count` elements together, and those at an address as an object of that type.
    fn vector(&self, at: &Address, count: usize) -> (String, String) {
        let space = if matches!(at.memory, Memory::Shared(_)) { "local" } else { "global" };
        let vector = format!("{}{count}", stored(self.kernel.element_type(at.memory)));
        let place = format!("*({space} {vector} *)&{}", element(at, 0));
        (vector, place)
    }
}

fn element(at: &Address, step: usize) -> String {
    format!("{}[{}]", Name(at.memory), position(&Address { offset: at.offset + step as i32, ..*at }))
}

impl Dialect for OpenClC<'_> {
    const BARRIER: &'static str = "barrier(CLK_LOCAL_MEM_FENCE);";

    fn barrier(&self) -> &'static str {
        let of_both = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);";
        if self.kernel.barriers_order_buffers { of_both } else { Self::BARRIER }
    }

    fn constant(&self, name: Name<Value>, dtype: DType) -> String {
        self.variable(name, dtype)
    }

    fn variable(&self, name: Name<Value>, dtype: DType) -> String {
        format!("{} {name}", held(dtype))
    }

    fn pair(&self, name: &str) -> String {
        format!("uint2 {name}")
    }

    /// One program may hold both forms of a function.
    fn callee(&self, function: &kernel::Subroutine) -> String {
        format!("{}{}", function.name(), if self.inlines { "" } else { "_apart" })
    }

    fn source(&self, source: Source) -> String {
        match source {
            Source::Constant(constant) => {
                match self.constants.iter().position(|&passed| passed == constant) {
                    Some(slot) => format!("constant{slot} /* {constant} */"),
                    None => literal(constant),
                }
            }
            Source::Argument(slot) => format!("argument{slot}"),
            Source::GroupId => format!("first_group + ({})get_group_id(0)", stored(self.kernel.index_type)),
            Source::LocalId => "get_local_id(0)".into(),
            other => unreachable!("the capabilities rule out {other:?}"),
        }
    }

    fn apply(&self, op: Op, dtype: DType, args: &[Name<Value>]) -> String {
        let (a, b) = (args[0], args[args.len() - 1]);
        if let Some(&operand) = self.reciprocal_roots.get(&[a.0, b.0]).filter(|_| op == Op::Div) {
            return format!("reciprocal_root({})", Name(operand));
        }
        if let Some(function) = self.ampere_function(op, dtype) {
            return format!("{function}({})", args.iter().format(", "));
        }
        if let Some(safe) = around_byte_joins(op, dtype, args).filter(|_| self.misjoins_bytes) {
            return safe;
        }
        let particular = match dtype {
            DType::Bool => None,
            _ if dtype.is_float() => float(op, dtype, args),
            _ => integer(op, dtype, a, b),
        };
        particular.unwrap_or_else(|| match op {
            Op::Not if dtype == DType::Bool => format!("!{a}"),
            Op::Not => format!("~{a}"),
            Op::Select => format!("{a} ? {} : {b}", args[1]),
            Op::Cast(DType::Bool) => format!("{a} != 0"),
            Op::Cast(to) => format!("({}){a}", stored(to)),
            Op::Bitcast(to) => format!("as_{}({a})", stored(to)),
            _ => format!("{a} {} {b}", infix(op).expect("other operations were expanded")),
        })
    }

    fn load(&self, text: &mut Text, at: &Address, results: &[Value]) -> Vec<String> {
        let (count, first) = (results.len(), Name(results[0]));
        if count % 2 == 1 {
            return (0..count).map(|step| element(at, step)).collect();
        }
        let (vector, place) = self.vector(at, count);
        if vector.starts_with("ushort") {
            // As words, so that a compiler sees that pairs which are packed again need no work.
            let (words, fields) = if count == 4 { ("uint2", [".s0", ".s1"]) } else { ("uint", [""; 2]) };
            text.line(format!("{words} {first}_all = {};", place.replacen(&vector, words, 1)));
            let element =
                |step: usize| format!("(ushort)({first}_all{} >> {})", fields[step / 2], step % 2 * 16);
            return (0..count).map(element).collect();
        }
        text.line(format!("{vector} {first}_all = {place};"));
        (0..count).map(|step| format!("{first}_all.s{step}")).collect()
    }

    fn store(&self, text: &mut Text, at: &Address, values: &[Value]) {
        let names = values.iter().copied().map(Name);
        if values.len() % 2 == 1 {
            return names
                .enumerate()
                .for_each(|(step, name)| text.line(format!("{} = {name};", element(at, step))));
        }
        let ((vector, place), scalar) =
            (self.vector(at, values.len()), stored(self.kernel.element_type(at.memory)));
        text.line(format!(
            "{place} = ({vector})({});",
            names.map(|name| format!("({scalar}){name}")).format(", ")
        ));
    }

    /// Only NVIDIA's devices offer subgroups, and through their own assembly language.
    fn shuffle(&self, text: &mut Text, value: Value, from: Value, result: Value) -> String {
        let (bits, dtype) = (format!("{}_bits", Name(result)), stored(self.kernel.type_of(value)));
        text.line(format!("uint {bits};"));
        text.line(format!(
            r#"asm volatile("shfl.sync.idx.b32 %0, %1, %2, 31, -1;" : "=r"({bits}) : "r"(as_uint({})), "r"({}));"#,
            Name(value),
            Name(from)
        ));
        format!("as_{dtype}({bits})")
    }

    /// PTX gives a work-item terms `t` and `t + 4`. Any two serve, as long as both sides have the same.
    fn multiply_tiles(&self, TileProduct { factors, left, right, totals, results }: &TileProduct) -> String {
        let list =
            |kind, values: &[Value]| values.iter().map(|&it| format!(r#""{kind}"({})"#, Name(it))).join(", ");
        let (form, [operand, total, result]) = match factors {
            DType::F64 => ("m16n8k8.row.col.f64.f64.f64.f64".into(), ["d", "d", "=d"]),
            half => (format!("m16n8k16.row.col.f32.{half}.{half}.f32"), ["r", "f", "=f"]),
        };
        let registers = "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13}";
        format!(
            r#"asm volatile("mma.sync.aligned.{form} {registers};" : {} : {}, {});"#,
            list(result, results),
            list(operand, &[left[0], left[2], left[1], left[3], right[0], right[1]]),
            list(total, totals)
        )
    }

    fn atomic(&self, text: &mut Text, op: AtomicOp, at: &Address, value: Value, result: Value) -> String {
        let (dtype, element, value) = (self.kernel.type_of(value), element(at, 0), Name(value));
        let function = match op {
            AtomicOp::Add if dtype == DType::F64 => {
                let old = format!("{}_old", Name(result));
                text.line(format!("double {old};"));
                text.line(format!(
                    r#"asm volatile("atom.global.add.f64 %0, [%1], %2;" : "=d"({old}) : "l"(&{element}), "d"({value}) : "memory");"#
                ));
                return old;
            }
            AtomicOp::Add if dtype.bytes() == 8 => return format!("atom_add(&{element}, {value})"),
            AtomicOp::Add => "add",
            AtomicOp::Min => "min",
            AtomicOp::Max => "max",
            AtomicOp::And => "and",
            AtomicOp::Or => "or",
            AtomicOp::Xor => "xor",
            AtomicOp::Exchange => "xchg",
            AtomicOp::CompareExchange { expected } => {
                return format!("atomic_cmpxchg(&{element}, {}, {value})", Name(expected));
            }
            other => unreachable!("the capabilities rule out {other:?}"),
        };
        format!("atomic_{function}(&{element}, {value})")
    }
}
