//! The portable emitter: the vector form as Cranelift's 128-bit vectors, and from there as machine code.
//!
//! Cranelift's optimiser is off. The vectoriser has already shared and hoisted what it can, and the optimiser
//! would undo its interleaving by moving each operation to its first use.

mod arithmetic;
mod convert;
mod emit;
mod memory;
mod registers;
mod shuffle;

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, ModuleError, default_libcall_names};
use fusewire_ir::kernel::Kernel;
use fusewire_ir::legalise::expand_faithful_arithmetic;
use fusewire_runtime::{Error, ErrorKind, Result};

use crate::code::{Code, Entry, Native};
use crate::vector::{Machine, Masking, vectorise};

const REGISTER_BYTES: usize = 16;

/// What the choice of instructions depends on.
#[derive(Clone, Copy)]
struct Features {
    x86: bool,
    /// Whether any shuffle of two registers is one instruction.
    two_source_shuffle: bool,
    /// Whether an operand in memory must be aligned, as on x86 before AVX.
    aligned_operands: bool,
}

pub struct Compiler {
    isa: OwnedTargetIsa,
    machine: Machine,
    features: Features,
}

impl Compiler {
    /// A compiler for this processor.
    pub fn native() -> Result<Compiler> {
        Compiler::new(cranelift_native::builder().map_err(unavailable)?)
    }

    pub fn new(target: isa::Builder) -> Result<Compiler> {
        let mut flags = settings::builder();
        for (name, value) in [
            ("opt_level", "none"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("unwind_info", "false"),
            // Calls then go through absolute addresses, which are in range wherever the code lies.
            ("use_colocated_libcalls", "false"),
            ("is_pic", "false"),
        ] {
            flags.set(name, value).map_err(internal)?;
        }
        let isa = target.finish(settings::Flags::new(flags)).map_err(unavailable)?;
        let isa_flags = isa.isa_flags();
        let has = |name| isa_flags.iter().any(|flag| flag.name == name && flag.as_bool() == Some(true));
        let (x86, arm) = (isa.name() == "x64", isa.name() == "aarch64");
        let vectors = arm || (has("has_ssse3") && has("has_sse41"));
        let machine = Machine {
            register_bytes: if vectors { REGISTER_BYTES } else { 0 },
            registers: if x86 { 16 } else { 32 },
            masking: Masking::None,
            prefetches: false,
        };
        let two_source_shuffle = arm || (has("has_avx512vl") && has("has_avx512vbmi"));
        let features = Features { x86, two_source_shuffle, aligned_operands: x86 && !has("has_avx") };
        Ok(Compiler { isa, machine, features })
    }

    pub fn machine(&self) -> Machine {
        self.machine
    }

    /// The processor's architecture.
    pub fn architecture(&self) -> String {
        self.isa.triple().architecture.to_string()
    }

    fn translate(&self, kernel: &Kernel) -> Context {
        let kernel = expand_faithful_arithmetic(kernel);
        let function = vectorise(&kernel, self.machine);
        let mut context = Context::new();
        context.func.signature.call_conv = self.isa.default_call_conv();
        emit::emit(&kernel, &function, self.features, &mut context.func);
        context
    }

    pub fn listing(&self, kernel: &Kernel) -> Result<String> {
        let mut context = self.translate(kernel);
        context.set_disasm(true);
        let compiled = context.compile(&*self.isa, &mut ControlPlane::default());
        Ok(compiled.map_err(|error| internal(error.inner))?.vcode.clone().unwrap_or_default())
    }

    pub fn compile(&self, kernel: &Kernel) -> Result<Code> {
        let mut context = self.translate(kernel);
        let mut builder = JITBuilder::with_isa(self.isa.clone(), default_libcall_names());
        builder.symbol_lookup_fn(Box::new(library_function));
        let mut memory = CodeMemory(Some(JITModule::new(builder)));
        let module = memory.0.as_mut().expect("it was just made");
        let id = module.declare_anonymous_function(&context.func.signature).map_err(internal)?;
        module.define_function(id, &mut context).map_err(|error| match error {
            ModuleError::Allocation { err } => {
                Error::new(ErrorKind::OutOfMemory, format!("out of memory for a kernel's code: {err}"))
            }
            other => internal(other),
        })?;
        module.finalize_definitions().map_err(internal)?;
        // SAFETY: `emit` gave the function this signature, in the platform's calling convention.
        let entry = unsafe { std::mem::transmute::<*const u8, Native>(module.get_finalized_function(id)) };
        Ok(Code::new(Entry::Native(entry), Vec::new(), memory))
    }
}

struct CodeMemory(Option<JITModule>);

impl Drop for CodeMemory {
    fn drop(&mut self) {
        if let Some(module) = self.0.take() {
            // SAFETY: a launch borrows its `Code` until every group has finished, so none is running.
            unsafe { module.free_memory() }
        }
    }
}

/// The functions that Cranelift calls on a processor with no instruction for them. They are not the system's, since
/// MinGW's `fma` rounds more than once.
fn library_function(name: &str) -> Option<*const u8> {
    macro_rules! functions {
        ($($name:literal => $method:ident($($arg:ident),+)),+) => {
            match name {$(
                $name => {
                    extern "C" fn double($($arg: f64),+) -> f64 { libm::Libm::<f64>::$method($($arg),+) }
                    Some(double as *const u8)
                }
                concat!($name, "f") => {
                    extern "C" fn single($($arg: f32),+) -> f32 { libm::Libm::<f32>::$method($($arg),+) }
                    Some(single as *const u8)
                }
            )+ _ => None }
        };
    }
    functions!(
        "fma" => fma(a, b, c), "floor" => floor(a), "ceil" => ceil(a), "trunc" => trunc(a),
        "nearbyint" => rint(a)
    )
}

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("multicore cannot compile for this processor: {cause}"))
}

fn internal(cause: impl std::fmt::Debug) -> Error {
    Error::new(ErrorKind::Internal, format!("Cranelift refused a kernel: {cause:?}"))
}
