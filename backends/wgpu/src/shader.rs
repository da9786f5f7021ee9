//! A kernel as a WGSL module: its legalisation, its bindings and the layout of its scalars.

use fusewire_ir::kernel::{AtomicOp, Inst, Kernel, Memory, walk};
use fusewire_ir::{DType, Scalar};
use fusewire_runtime::source::{Name, Text};
use fusewire_runtime::{Device, Error, ErrorKind, Floats, Quirks, Result};
use itertools::Itertools;

use crate::dialect::Wgsl;
use crate::vulkan::Strict;

/// The groups along one axis of a dispatch, which every adapter allows. Larger launches are folded into rows.
pub(crate) const ROW: u64 = 65_535;

/// Once lavapipe has spent a work-item's trips, it runs every later loop once. This loop must run three
/// times, though the compiler cannot know it, since `group.z` is always 0.
const CUT_LOOP_PROBE: &str = "\
var probe = 1u;
for (var trip = group.z; trip < 3u; trip++) {
probe = probe * 5u + trip;
}
if (probe != 132u) { atomicStore(&loop_was_cut, 1u); }";

/// What a shader depends on, besides its kernel and the device's capabilities.
#[derive(Default)]
pub(crate) struct Profile {
    /// The room for arguments that need no buffer.
    pub immediate_bytes: usize,
    /// Whether the driver silently leaves a work-item's loops after 65,535 trips in all.
    pub cuts_loops: bool,
    /// Whether the driver is SwiftShader.
    pub is_swiftshader: bool,
    /// If this is there, the driver is given SPIR-V that forbids it any algebra on floats.
    pub strict: Option<Strict>,
}

/// A kernel as WGSL that any API can run on such a device, with its arguments in a uniform buffer.
///
/// # Errors
/// [`ErrorKind::Unsupported`] if it needs more shared memory than the device has.
pub fn wgsl(kernel: &Kernel, device: &Device) -> Result<String> {
    Ok(Shader::new(kernel, device, &Profile::default())?.source)
}

/// WGSL, and what a launch must bind for it: the kernel's buffers, then a status word if it has one, then
/// the arguments unless they are immediates.
pub(crate) struct Shader {
    pub source: String,
    pub interface: Interface,
}

#[derive(Clone, Copy)]
pub(crate) struct Interface {
    pub argument_words: usize,
    pub immediate: bool,
    pub reports_cut_loops: bool,
}

/// The arguments start with the number of the dispatch's first group, in two words.
const HEADER_WORDS: usize = 2;

impl Interface {
    pub fn argument_bytes(self) -> usize {
        self.argument_words * 4
    }

    /// The arguments of a dispatch. Those that legalisation added are left as zero.
    pub fn arguments(self, first_group: u64, scalars: &[Scalar]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.argument_bytes());
        for scalar in [first_group.into()].iter().chain(scalars) {
            let extended = if scalar.dtype().is_signed() { scalar.to_int() as u64 } else { scalar.bits() };
            bytes.extend(&extended.to_le_bytes()[..scalar.dtype().bytes().max(4)]);
        }
        bytes.resize(self.argument_bytes(), 0);
        bytes
    }
}

/// How an array is declared. WGSL gives it one element type, whatever the widths of its accesses.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    Atomics,
    /// Vectors of this many elements, or single ones.
    Vectors(usize),
}

impl Layout {
    /// Storing part of a vector may race with the rest, so the narrowest store decides, else the widest load.
    fn of(kernel: &Kernel, memory: Memory) -> Layout {
        let (mut loads, mut stores, mut atomic) = (1, None::<usize>, false);
        let aligned = |count: usize| if count.is_power_of_two() { count } else { 1 };
        walk(&kernel.body, &mut |inst| match inst {
            Inst::Load { at, results } if at.memory == memory => loads = aligned(results.len()).max(loads),
            Inst::Store { at, values } if at.memory == memory => {
                stores = Some(aligned(values.len()).min(stores.unwrap_or(4)));
            }
            Inst::Atomic { at, .. } if at.memory == memory => atomic = true,
            _ => {}
        });
        if atomic { Layout::Atomics } else { Layout::Vectors(stores.unwrap_or(loads)) }
    }

    pub fn width(self) -> usize {
        match self {
            Layout::Atomics => 1,
            Layout::Vectors(width) => width,
        }
    }

    fn element(self, dtype: DType) -> String {
        match self {
            Layout::Atomics => format!("atomic<{dtype}>"),
            Layout::Vectors(1) => dtype.to_string(),
            Layout::Vectors(width) => format!("vec{width}<{dtype}>"),
        }
    }
}

fn quirks(device: &Device, profile: &Profile) -> Quirks {
    let mut quirks = Quirks::default();
    quirks.emulated = device.capabilities.emulated;
    (quirks.loses_negations, quirks.miscompares_extremes) = (true, true);
    quirks.mishandles_wide_types = true;
    quirks.mishandles_wide_casts = profile.strict.is_none();
    quirks.lacks_mul_high = !device.capabilities.has_natively(DType::U64);
    quirks.mishandles_unsigned_casts = profile.is_swiftshader;
    quirks.lacks_narrow_types = true;
    quirks.mishandles_extremes = profile.is_swiftshader;
    quirks.compiles_slowly = profile.is_swiftshader;
    quirks.floats = if profile.strict.is_some() { Floats::Incomplete } else { Floats::Loose };
    quirks.lacks_wide_shared_arrays = profile.strict.is_none();
    quirks
}

fn is_loop(inst: &Inst) -> bool {
    matches!(inst, Inst::Loop(_) | Inst::Atomic { op: AtomicOp::CompareExchange { .. }, .. })
}

impl Shader {
    pub fn new(kernel: &Kernel, device: &Device, profile: &Profile) -> Result<Shader> {
        let quirks = quirks(device, profile);
        let kernel = &quirks.legalise(kernel);
        let functions = quirks.subroutines(kernel);
        let has_loop =
            functions.iter().map(|(_, code)| code).chain([kernel]).any(|code| code.contains(is_loop));
        let layouts = |count: usize, memory: fn(u32) -> Memory| {
            (0..count as u32).map(|slot| Layout::of(kernel, memory(slot))).collect()
        };
        let mut argument_words = HEADER_WORDS;
        let first_words = kernel.scalars.iter().map(|dtype| {
            argument_words += dtype.bytes() / 4;
            argument_words - dtype.bytes() / 4
        });
        let dialect = Wgsl {
            kernel,
            buffers: layouts(kernel.buffers.len(), Memory::Buffer),
            shared: layouts(kernel.shared.len(), Memory::Shared),
            first_words: Some(first_words.collect()),
        };
        let immediate = argument_words * 4 <= profile.immediate_bytes;
        let interface =
            Interface { argument_words, immediate, reports_cut_loops: profile.cuts_loops && has_loop };

        let mut text = Text::default();
        if device.capabilities.has_natively(DType::F64) {
            text.line("enable wgpu_f64;");
        }
        declare_bindings(&mut text, &dialect, interface);
        let (shared_bytes, limit) =
            (declare_shared(&mut text, &dialect), device.capabilities.max_shared_bytes);
        if shared_bytes > limit {
            let message = format!(
                "one kernel needs {shared_bytes} bytes of shared arrays, where an element takes at least 4, \
                 and the limit of `{}` is {limit}",
                device.name
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        functions.iter().for_each(|(called, code)| define_function(&mut text, called.name(), code));
        text.line(format!("@compute @workgroup_size({})", kernel.group_size));
        text.line("fn main(@builtin(workgroup_id) group: vec3<u32>,");
        if kernel.contains(|inst| matches!(inst, Inst::Shuffle { .. })) {
            // WGSL does not say which work-items make a subgroup, so they are numbered by it.
            text.line("@builtin(subgroup_id) subgroup: u32, @builtin(subgroup_invocation_id) lane: u32) {");
            text.line(format!("let item = subgroup * {}u + lane;", device.capabilities.subgroup_size));
        } else {
            text.line("@builtin(local_invocation_index) item: u32) {");
        }
        text.body(kernel, &dialect);
        if interface.reports_cut_loops {
            CUT_LOOP_PROBE.lines().for_each(|line| text.line(line));
        }
        text.line("}");
        Ok(Shader { source: text.finish(), interface })
    }
}

fn define_function(text: &mut Text, name: &str, code: &Kernel) {
    let parameters = (0..code.scalars.len()).map(|slot| format!("argument{slot}: u32"));
    text.line(format!("fn {name}({}) -> vec2<u32> {{", parameters.format(", ")));
    let dialect = Wgsl { kernel: code, buffers: Vec::new(), shared: Vec::new(), first_words: None };
    text.function_body(code, &dialect, "vec2");
    text.line("}");
}

fn declare_bindings(text: &mut Text, dialect: &Wgsl, interface: Interface) {
    let mut bindings = (0..).map(|binding| format!("@group(0) @binding({binding})"));
    let mut next = || bindings.next().unwrap_or_default();
    for ((buffer, layout), slot) in dialect.kernel.buffers.iter().zip(&dialect.buffers).zip(0..) {
        let (access, name) =
            (if buffer.writable { "read_write" } else { "read" }, Name(Memory::Buffer(slot)));
        text.line(format!(
            "{} var<storage, {access}> {name}: array<{}>;",
            next(),
            layout.element(buffer.dtype)
        ));
    }
    if interface.reports_cut_loops {
        text.line(format!("{} var<storage, read_write> loop_was_cut: atomic<u32>;", next()));
    }
    let fields: String = (0..interface.argument_words).map(|word| format!("word{word}: u32, ")).collect();
    text.line(format!("struct Arguments {{ {fields}}}"));
    let space =
        if interface.immediate { "var<immediate>".into() } else { format!("{} var<uniform>", next()) };
    text.line(format!("{space} arguments: Arguments;"));
}

/// Gives the bytes that the arrays take.
fn declare_shared(text: &mut Text, dialect: &Wgsl) -> usize {
    let arrays = dialect.kernel.shared.iter().zip(&dialect.shared).zip(0..);
    let sizes = arrays.map(|((array, layout), slot)| {
        let (name, len) = (Name(Memory::Shared(slot)), (array.len as usize).div_ceil(layout.width()).max(1));
        text.line(format!("var<workgroup> {name}: array<{}, {len}>;", layout.element(array.dtype)));
        len * layout.width() * array.dtype.bytes()
    });
    sizes.sum()
}

#[cfg(test)]
mod tests {
    use fusewire_ir::kernel::{Address, Builder, Source};
    use fusewire_ir::legalise::Emulated;
    use fusewire_ir::{Capabilities, Family, Maths, Op};

    use super::*;

    /// The call sites of a kernel that applies an operation to an emulated `f64` again and again.
    fn call_sites(op: Op, times: usize, is_swiftshader: bool) -> usize {
        let mut b = Builder::new(DType::I32, 4);
        let at = Address::new(b.buffer(DType::F64, true), b.define(Source::LocalId));
        let first = b.load(at);
        let last = (0..times).fold(first, |x, _| b.apply(op, &[x, first]));
        b.store(at, &[last]);
        let mut capabilities = Capabilities::new(Family::Gpu);
        capabilities.emulate(Emulated::AllWide);
        let device = Device::new("wgpu", "a made-up GPU", false, capabilities);
        let shader = Shader::new(&b.finish(), &device, &Profile { is_swiftshader, ..Profile::default() });
        shader.unwrap().source.matches("= f64_").count()
    }

    #[test]
    fn only_long_kernels_for_swiftshader_share_call_sites() {
        assert_eq!([call_sites(Op::Mul, 5, true), call_sites(Op::Mul, 480, false)], [5, 480]);
        assert_eq!(call_sites(Op::Mul, 480, true), 10);
        let pow = Op::Maths(Maths::Pow);
        assert!(3 * call_sites(pow, 4, true) < call_sites(pow, 4, false));
    }
}
