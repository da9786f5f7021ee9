//! Notices that llvmpipe cut a loop short. It leaves a work-item's loops after 65,535 trips in all, and says nothing.

use std::ptr;
use std::sync::Arc;

use fusewire_runtime::{Device, Error, Result};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::{CL_BLOCKING, cl_mem};
use parking_lot::Mutex;

use crate::health::{Health, Held};

/// The last parameter of a kernel that has the probe.
pub(crate) const PARAMETER: &str = "global uint *loop_was_cut";

/// This ends such a kernel. Once the trips are spent, every later loop runs once. This one must run three times, though
/// the compiler cannot know it, since a launch has no second axis.
pub(crate) const PROBE: &str = "\
uint probe = 1;
for (uint trip = get_group_id(1); trip < 3; trip++) {
probe = probe * 5 + trip;
}
if (probe != 132) atomic_or(loop_was_cut, 1u);";

/// The word that the probe sets. It is 0 between launches.
pub(crate) struct Flag {
    word: Mutex<Held<Buffer<u32>>>,
    health: Arc<Health>,
}

impl Flag {
    pub fn new(context: &Context, health: &Arc<Health>) -> opencl3::Result<Flag> {
        let mut zero = 0u32;
        // SAFETY: the driver copies the one word before it returns.
        let word = unsafe {
            Buffer::create(
                context,
                CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                1,
                ptr::from_mut(&mut zero).cast(),
            )
        }?;
        Ok(Flag { word: Mutex::new(health.hold(word, 0)), health: health.clone() })
    }

    pub fn argument(&self) -> cl_mem {
        self.word.lock().get()
    }

    /// Makes a launch, waits for it, and fails if it cut a loop. No other that has the probe can come between.
    pub fn watch(
        &self,
        device: &Device,
        queue: &CommandQueue,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (mut word, mut was_cut) = (self.word.lock(), [0]);
        launch()?;
        // SAFETY: the call blocks until it has filled the one word.
        let read = unsafe { queue.enqueue_read_buffer(&word, CL_BLOCKING, 0, &mut was_cut, &[]) };
        self.health.completed("check a kernel's loops", read)?;
        if was_cut == [0] {
            return Ok(());
        }
        // SAFETY: the call blocks until it has done with the one word.
        let cleared = unsafe { queue.enqueue_write_buffer(&mut word, CL_BLOCKING, 0, &[0], &[]) };
        self.health.completed("check a kernel's loops", cleared)?;
        Err(Error::cut_loop(device))
    }
}
