//! Turns the driver's codes into errors, and remembers that a device has failed.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use fusewire_runtime::{Error, ErrorKind, Result};
use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, ClError};
use opencl3::event::Event;

pub(crate) struct Health {
    name: String,
    failure: OnceLock<Error>,
    /// The bytes in all the buffers that exist.
    allocated: AtomicU64,
}

fn is_lack_of_memory(error: &ClError) -> bool {
    matches!(error.0, CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY)
}

impl Health {
    pub fn new(name: &str) -> Arc<Health> {
        Arc::new(Health { name: name.into(), failure: OnceLock::new(), allocated: AtomicU64::new(0) })
    }

    /// The error for a call that the driver refused, which leaves earlier work unharmed.
    pub fn refused(&self, action: &str, error: ClError) -> Error {
        let kind = if is_lack_of_memory(&error) { ErrorKind::OutOfMemory } else { ErrorKind::Device };
        Error::new(kind, format!("`{}` could not {action}: {error}", self.name))
    }

    /// Takes the outcome of waiting for queued work. Any buffer may be wrong after a failure, so it is final.
    pub fn waited<T>(&self, outcome: opencl3::Result<T>) -> Result<()> {
        if let Err(error) = outcome {
            self.failure.get_or_init(|| Error::lost(&self.name, format!("queued work ended with {error}")));
        }
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Waits for a command that was just enqueued. Only its event tells that an earlier one failed. A command that was
    /// refused for lack of memory leaves the device as it was.
    pub fn completed(self: &Arc<Self>, action: &str, enqueued: opencl3::Result<Event>) -> Result<()> {
        match enqueued.map(|event| self.hold(event, 0)) {
            Ok(event) => self.waited(event.wait()),
            Err(error) if is_lack_of_memory(&error) => Err(self.refused(action, error)),
            Err(error) => self.waited(Err::<(), _>(error)),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    pub fn allocated(&self) -> u64 {
        self.allocated.load(Relaxed)
    }

    pub fn hold<T>(self: &Arc<Self>, object: T, bytes: u64) -> Held<T> {
        self.allocated.fetch_add(bytes, Relaxed);
        Held { object: Some(object), bytes, health: self.clone() }
    }
}

/// An object of the driver's. It is leaked once the device has failed, as opencl3 panics if a release fails.
pub struct Held<T> {
    object: Option<T>,
    bytes: u64,
    health: Arc<Health>,
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.object.as_ref().expect("the object is there until it is dropped")
    }
}

impl<T> DerefMut for Held<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.object.as_mut().expect("the object is there until it is dropped")
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        self.health.allocated.fetch_sub(self.bytes, Relaxed);
        if self.health.has_failed() {
            std::mem::forget(self.object.take());
        }
    }
}
