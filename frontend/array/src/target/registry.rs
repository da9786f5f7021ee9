//! Finds targets by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use fusewire_runtime::{Device, Error, ErrorKind, Result};
use itertools::Itertools;
use parking_lot::Mutex;

use super::mode::Mode;
use super::{Target, auto, built_in};

type Opener = Arc<dyn Fn() -> Result<Target> + Send + Sync>;

static REGISTERED: Mutex<BTreeMap<String, Opener>> = Mutex::new(BTreeMap::new());

/// A name gives the same target each time, so that arrays and compiled code stay usable.
static OPENED: Mutex<BTreeMap<String, Target>> = Mutex::new(BTreeMap::new());

const BUILT_IN: [&str; 11] =
    ["cpu", "auto", "reference", "multicore", "x64", "opencl", "wgpu", "dx12", "vulkan", "metal", "mpi"];

impl Target {
    /// The target with this name, which is opened once and then shared, until it is [lost](Target::is_lost).
    ///
    /// | Name | Meaning |
    /// |---|---|
    /// | `cpu` | The fastest CPU target here |
    /// | `auto` | The best GPU that gets a trial kernel right, and otherwise `cpu`. [`Target::auto_choice`] tells why |
    /// | `reference` | The plain interpreter |
    /// | `multicore` | SIMD code from Cranelift, on every core |
    /// | `x64`, `x64:avx2`, `x64:avx512` | Wider x86 vectors, on every core; `x64` takes the widest here |
    /// | `opencl`, `opencl:N` | OpenCL; without `N`, a real GPU before a CPU device |
    /// | `wgpu`, `wgpu:N` | wgpu, on any API |
    /// | `dx12`, `vulkan`, `metal`, each also with `:N` | wgpu, on that API |
    /// | `mpi`, `mpi:LOCAL` | All the ranks of an MPI job, each on `cpu` or on the target named |
    ///
    /// Any name may end in [`+reproducible`](Target::reproducible) or [`+fast`](Target::fast).
    ///
    /// A target that is absent is an error that says what to install, and lists the ones that are here.
    pub fn named(name: &str) -> Result<Target> {
        if let Some(target) = OPENED.lock().get(name).filter(|target| !target.is_lost()) {
            return Ok(target.clone());
        }
        // DX12 gives no new device while the old one is held. Dropping one may wait, so the lock is released first.
        let lost = OPENED.lock().extract_if(.., |_, target| target.is_lost()).collect_vec();
        drop(lost);
        // Opening may ask for other targets by name, so no lock is held.
        let target = open(name, Target::named)?;
        let mut opened = OPENED.lock();
        // `opencl` and `opencl:0` are one device.
        let device = if is_built_in(name) { &target.device().name } else { name };
        let target = opened.entry(device.into()).or_insert(target).clone();
        Ok(opened.entry(name.into()).or_insert(target).clone())
    }

    /// A new target with a name as for [`Target::named`], and with caches and memory of its own.
    pub fn open(name: &str) -> Result<Target> {
        open(name, Target::open)
    }

    /// The default target: the one that `FUSEWIRE_TARGET` names, or else `cpu`.
    pub fn from_env() -> Result<Target> {
        match std::env::var_os("FUSEWIRE_TARGET").filter(|name| !name.is_empty()) {
            Some(name) => Target::named(&name.to_string_lossy())
                .map_err(|error| Error::new(error.kind(), format!("FUSEWIRE_TARGET: {error}"))),
            None => Target::named("cpu"),
        }
    }

    /// Makes a target of your own known to [`Target::named`]. The name must be new.
    pub fn register(name: &str, open: impl Fn() -> Result<Target> + Send + Sync + 'static) -> Result<()> {
        let mut registered = REGISTERED.lock();
        if name.contains('+') {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("`{name}` cannot name a target: a `+` starts a mode"),
            ));
        }
        if is_built_in(name) || registered.contains_key(name) {
            return Err(Error::new(ErrorKind::Invalid, format!("there is already a target named `{name}`")));
        }
        registered.insert(name.into(), Arc::new(open));
        Ok(())
    }

    /// The devices on this machine, each under the name that opens it.
    pub fn available() -> Vec<Device> {
        let registered = registered_names().into_iter().filter_map(|name| {
            let mut device = Target::named(&name).ok()?.device().clone();
            device.name = name;
            Some(device)
        });
        built_in::devices().chain(registered).collect()
    }
}

fn registered_names() -> Vec<String> {
    REGISTERED.lock().keys().cloned().collect()
}

fn is_built_in(name: &str) -> bool {
    BUILT_IN.contains(&name.split([':', '+']).next().unwrap_or(name))
}

/// `alias` finds the target that `cpu` or `auto` stands for, or that a mode is for.
fn open(name: &str, alias: fn(&str) -> Result<Target>) -> Result<Target> {
    if let Some((plain, mode)) = Mode::split(name) {
        return alias(plain)?.in_mode(mode);
    }
    if let Some((_, mode)) = name.rsplit_once('+') {
        let message = format!("there is no mode `+{mode}`; the modes are `+reproducible` and `+fast`");
        return Err(Error::new(ErrorKind::Unavailable, message));
    }
    match name {
        "cpu" => alias(built_in::fastest_cpu()),
        "auto" => auto::open(0, &alias),
        _ if REGISTERED.lock().contains_key(name) => open_quietly(name),
        _ => open_quietly(name).map_err(|error| {
            let here = built_in::devices().map(|device| format!("{} ({})", device.name, device.description));
            let here = here.chain(registered_names()).join(", ");
            Error::new(error.kind(), format!("{error}\ntargets on this machine: {here}"))
        }),
    }
}

/// Opens a target that is no alias. Its errors do not list the targets that are here.
pub(super) fn open_quietly(name: &str) -> Result<Target> {
    let registered = REGISTERED.lock().get(name).cloned();
    if let Some(open) = registered {
        return open();
    }
    let opened = match (name, name.split_once(':')) {
        ("mpi", _) => Some(built_in::open_mpi("cpu")),
        (_, Some(("mpi", local))) => Some(built_in::open_mpi(local)),
        (_, None | Some(("x64", _))) => built_in::open(name, None),
        (_, Some((kind, index))) => index.parse().ok().and_then(|index| built_in::open(kind, Some(index))),
    };
    let unknown = || format!("there is no target named `{name}`; the names are {}", BUILT_IN.join(", "));
    opened
        .ok_or_else(|| Error::new(ErrorKind::Unavailable, unknown()))?
        .map_err(|error| Error::new(error.kind(), format!("the target `{name}` is not available: {error}")))
}
