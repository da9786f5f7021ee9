//! The targets that come with Fusewire. A constructor opens a new one, with caches and memory of its own.

use std::ops::Deref;

#[cfg(feature = "cpu")]
use fusewire_cpu::X64;
use fusewire_runtime::{Candidate, Device, Error, ErrorKind, Result};

use super::Target;

macro_rules! target_types {
    ($($(#[$attribute:meta])* $name:ident $(if $available:meta)?;)+) => {$(
        $(#[$attribute])*
        $(#[cfg($available)])?
        #[derive(Clone, Debug)]
        pub struct $name(Target);

        $(#[cfg($available)])?
        impl Deref for $name {
            type Target = Target;
            fn deref(&self) -> &Target {
                &self.0
            }
        }

        $(#[cfg($available)])?
        impl From<$name> for Target {
            fn from(target: $name) -> Target {
                target.0
            }
        }
    )+};
}

target_types! {
    /// The plain interpreter: the oracle, and the place to debug.
    ReferenceTarget;
    /// SIMD code from Cranelift, on every core.
    MulticoreTarget if feature = "cpu";
    /// AVX2 or AVX-512 code, on every core.
    X64Target if feature = "cpu";
    /// An OpenCL device.
    OpenClTarget if feature = "opencl";
    /// A device that wgpu reaches through any API.
    WgpuTarget if feature = "wgpu";
    /// A device that wgpu reaches through DX12.
    Dx12Target if feature = "wgpu";
}

impl ReferenceTarget {
    /// Opens the interpreter.
    pub fn new() -> Result<ReferenceTarget> {
        Ok(ReferenceTarget(Target::new(fusewire_reference::Reference::default())))
    }
}

#[cfg(feature = "cpu")]
impl MulticoreTarget {
    /// Opens the processor, with a thread for each core.
    pub fn new() -> Result<MulticoreTarget> {
        MulticoreTarget::open(None)
    }

    /// Opens the processor, with this many threads. Results do not depend on the number.
    pub fn with_threads(threads: usize) -> Result<MulticoreTarget> {
        MulticoreTarget::open(Some(thread_count("multicore", threads)?))
    }

    fn open(threads: Option<std::num::NonZeroUsize>) -> Result<MulticoreTarget> {
        fusewire_cpu::Multicore::new(threads).map(compiled).map(MulticoreTarget)
    }
}

#[cfg(feature = "cpu")]
impl X64Target {
    /// Opens the processor with its widest vectors, and a thread for each core. It must have at least AVX2.
    pub fn new() -> Result<X64Target> {
        open_x64(None, None).map(X64Target)
    }

    /// Opens the processor, with this many threads. Results do not depend on the number.
    pub fn with_threads(threads: usize) -> Result<X64Target> {
        open_x64(None, Some(thread_count("x64", threads)?)).map(X64Target)
    }
}

#[cfg(feature = "cpu")]
fn thread_count(target: &str, threads: usize) -> Result<std::num::NonZeroUsize> {
    let none = || Error::new(ErrorKind::Invalid, format!("`{target}` needs at least one thread"));
    std::num::NonZero::new(threads).ok_or_else(none)
}

#[cfg(feature = "cpu")]
pub(super) fn open_x64(set: Option<X64>, threads: Option<std::num::NonZeroUsize>) -> Result<Target> {
    fusewire_cpu::Multicore::x64(set.or_else(X64::widest).unwrap_or(X64::Avx2), threads).map(compiled)
}

/// The target that `cpu` stands for.
pub(super) fn fastest_cpu() -> &'static str {
    #[cfg(feature = "cpu")]
    if X64::widest().is_some() {
        return "x64";
    }
    "multicore"
}

#[cfg(feature = "opencl")]
impl OpenClTarget {
    /// Opens the first device; real GPUs come before others.
    pub fn new() -> Result<OpenClTarget> {
        fusewire_opencl::OpenCl::open(None).map(compiled).map(OpenClTarget)
    }

    /// Opens the device `opencl:index`.
    pub fn with_device(index: usize) -> Result<OpenClTarget> {
        fusewire_opencl::OpenCl::open(Some(index)).map(compiled).map(OpenClTarget)
    }
}

#[cfg(feature = "wgpu")]
impl WgpuTarget {
    /// Opens the first device; real GPUs come before others.
    pub fn new() -> Result<WgpuTarget> {
        open_wgpu(fusewire_wgpu::Api::Any, None).map(WgpuTarget)
    }

    /// Opens the device `wgpu:index`.
    pub fn with_device(index: usize) -> Result<WgpuTarget> {
        open_wgpu(fusewire_wgpu::Api::Any, Some(index)).map(WgpuTarget)
    }
}

#[cfg(feature = "wgpu")]
impl Dx12Target {
    /// Opens the first DX12 device; real GPUs come before others.
    pub fn new() -> Result<Dx12Target> {
        open_wgpu(fusewire_wgpu::Api::Dx12, None).map(Dx12Target)
    }
}

#[cfg(any(feature = "cpu", feature = "opencl", feature = "wgpu"))]
fn compiled(backend: impl fusewire_runtime::Backend) -> Target {
    Target::new(fusewire_runtime::Pipeline::new(backend))
}

#[cfg(feature = "wgpu")]
fn open_wgpu(api: fusewire_wgpu::Api, index: Option<usize>) -> Result<Target> {
    fusewire_wgpu::Wgpu::open(api, index).map(compiled)
}

/// Opens a built-in target by the parts of its name; `None` if there is no such name.
pub(super) fn open(kind: &str, index: Option<usize>) -> Option<Result<Target>> {
    let left_out = |feature: &str| {
        Err(Error::new(
            ErrorKind::Unavailable,
            format!("this program was built without Fusewire's cargo feature `{feature}`"),
        ))
    };
    Some(match (kind, index) {
        ("reference", None) => ReferenceTarget::new().map(Target::from),
        #[cfg(feature = "cpu")]
        ("multicore", None) => MulticoreTarget::new().map(Target::from),
        #[cfg(feature = "cpu")]
        ("x64", None) => open_x64(None, None),
        #[cfg(feature = "cpu")]
        ("x64:avx2", None) => open_x64(Some(X64::Avx2), None),
        #[cfg(feature = "cpu")]
        ("x64:avx512", None) => open_x64(Some(X64::Avx512), None),
        #[cfg(feature = "opencl")]
        ("opencl", _) => fusewire_opencl::OpenCl::open(index).map(compiled),
        #[cfg(feature = "wgpu")]
        ("wgpu", _) => open_wgpu(fusewire_wgpu::Api::Any, index),
        #[cfg(feature = "wgpu")]
        ("dx12", _) => open_wgpu(fusewire_wgpu::Api::Dx12, index),
        #[cfg(feature = "wgpu")]
        ("vulkan", _) => open_wgpu(fusewire_wgpu::Api::Vulkan, index),
        #[cfg(feature = "wgpu")]
        ("metal", _) => open_wgpu(fusewire_wgpu::Api::Metal, index),
        _ => match (kind, index) {
            ("multicore" | "x64" | "x64:avx2" | "x64:avx512", None) => left_out("cpu"),
            ("opencl", _) => left_out("opencl"),
            ("wgpu" | "dx12" | "vulkan" | "metal", _) => left_out("wgpu"),
            _ => return None,
        },
    })
}

/// Opens `mpi:LOCAL`.
#[cfg(feature = "mpi")]
pub(super) use super::mpi::open as open_mpi;

#[cfg(not(feature = "mpi"))]
pub(super) fn open_mpi(_local: &str) -> Result<Target> {
    let message = "this program was built without Fusewire's cargo feature `mpi`; install Open MPI and libclang \
                   (on Debian, libopenmpi-dev and libclang-dev), and build with `--features mpi`";
    Err(Error::new(ErrorKind::Unavailable, message))
}

/// The devices that a name without a number chooses among.
#[cfg(feature = "mpi")]
pub(super) fn devices_of(name: &str) -> Vec<Device> {
    let devices: Result<Vec<Device>> = match name {
        #[cfg(feature = "opencl")]
        "opencl" => fusewire_opencl::devices(),
        #[cfg(feature = "wgpu")]
        "wgpu" => fusewire_wgpu::devices(fusewire_wgpu::Api::Any),
        #[cfg(feature = "wgpu")]
        "vulkan" => fusewire_wgpu::devices(fusewire_wgpu::Api::Vulkan),
        _ => Ok(Vec::new()),
    };
    devices.unwrap_or_default()
}

/// The devices of the built-in targets. A driver that is absent has none.
pub(super) fn devices() -> impl Iterator<Item = Device> {
    let on_host = ["reference", "multicore", "x64:avx512", "x64:avx2"]
        .into_iter()
        .filter_map(|name| open(name, None)?.ok());
    on_host
        .map(|target| target.device().clone())
        .chain(candidates().flatten().map(|candidate| candidate.device))
}

/// The devices of each GPU API. Its drivers are loaded only when the iterator reaches it.
pub(super) fn candidates() -> impl Iterator<Item = Vec<Candidate>> {
    const APIS: &[fn() -> Result<Vec<Candidate>>] = &[
        #[cfg(feature = "opencl")]
        fusewire_opencl::candidates,
        #[cfg(feature = "wgpu")]
        fusewire_wgpu::candidates,
    ];
    APIS.iter().map(|list| list().unwrap_or_default())
}
