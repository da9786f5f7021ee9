//! A compiled kernel, whichever emitter made it.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use crate::abandon::Loops;

pub type Native = unsafe extern "C" fn(arguments: *const u64, group: u64);

/// Rust bridges to this convention where it is not the platform's own, as on Windows.
#[cfg(target_arch = "x86_64")]
pub type SystemV = unsafe extern "sysv64" fn(arguments: *const u64, group: u64);
#[cfg(not(target_arch = "x86_64"))]
pub type SystemV = Native;

/// Runs one group. The arguments are the address of each buffer, the bits of each scalar, and last
/// [`STREAM`] or [`CACHE`].
#[derive(Clone, Copy)]
pub enum Entry {
    Native(Native),
    SystemV(SystemV),
}

/// A store goes around the cache if its address has none of these bits.
pub const STREAM: u64 = 63;
pub const CACHE: u64 = u64::MAX;

impl Entry {
    /// # Safety
    /// The code must be alive, and the arguments must suit its kernel.
    pub unsafe fn call(self, arguments: *const u64, group: u64) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Entry::Native(function) => function(arguments, group),
                Entry::SystemV(function) => function(arguments, group),
            }
        }
    }
}

/// A kernel's machine code, which is freed when this drops.
pub struct Code {
    pub(crate) entry: Entry,
    /// The buffers that it can write around the cache.
    pub(crate) streamed: Vec<usize>,
    /// How long a group took in the last launch of several, or 0 before the first.
    pub(crate) nanoseconds_per_group: AtomicU64,
    /// What it takes to abandon the loops that may be long, if it has any.
    pub(crate) loops: Option<Box<Loops>>,
    /// The lock is never taken. It is here because the memory's owner need not be `Sync`.
    _memory: Mutex<Box<dyn Send>>,
}

impl Code {
    pub(crate) fn new(entry: Entry, streamed: Vec<usize>, memory: impl Send + 'static) -> Code {
        Code {
            entry,
            streamed,
            nanoseconds_per_group: 0.into(),
            loops: None,
            _memory: Mutex::new(Box::new(memory)),
        }
    }
}
