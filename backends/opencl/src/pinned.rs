//! Large transfers, through host memory that the device reaches directly.

use std::ptr;
use std::sync::Arc;

use cl3::command_queue::{enqueue_read_buffer, enqueue_write_buffer};
use fusewire_runtime::Result;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::event::Event;
use opencl3::memory::{Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, ClMem};
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING, cl_event};

use crate::health::{Health, Held};

pub(crate) const PIECE_BYTES: usize = 4 << 20;

/// One piece of such memory, which stays mapped.
pub(crate) struct Pinned {
    memory: *mut u8,
    owner: Held<Buffer<u8>>,
    queue: Arc<Held<CommandQueue>>,
    health: Arc<Health>,
}

// SAFETY: nothing else points to the memory, and OpenCL's objects may be used from any thread.
unsafe impl Send for Pinned {}

impl Pinned {
    pub fn new(context: &Context, queue: &Arc<Held<CommandQueue>>, health: &Arc<Health>) -> Result<Pinned> {
        let (mut memory, access) = (ptr::null_mut(), CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: no host pointer is given, and the mapping is of the whole buffer.
        let owner = unsafe {
            Buffer::<u8>::create(context, CL_MEM_ALLOC_HOST_PTR, PIECE_BYTES, ptr::null_mut()).and_then(
                |owner| {
                    queue
                        .enqueue_map_buffer(&owner, CL_BLOCKING, access, 0, PIECE_BYTES, &mut memory, &[])
                        .map(|_| owner)
                },
            )
        };
        let owner =
            health.hold(owner.map_err(|error| health.refused("pin memory for a transfer", error))?, 0);
        Ok(Pinned { memory: memory.cast(), owner, queue: queue.clone(), health: health.clone() })
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: it is mapped until the drop, and every transfer is waited for.
        unsafe { std::slice::from_raw_parts_mut(self.memory, PIECE_BYTES) }
    }

    /// A call that blocks could keep the other threads out of the driver.
    fn wait(&self, transfer: std::result::Result<cl_event, i32>) -> Result<()> {
        self.health.completed("transfer an array", transfer.map(Event::new).map_err(Into::into))
    }

    /// Writes the piece with that number.
    pub fn write(&mut self, buffer: &Buffer<u8>, (number, piece): (usize, &[u8])) -> Result<()> {
        self.bytes()[..piece.len()].copy_from_slice(piece);
        let (queue, offset, from) = (self.queue.get(), number * PIECE_BYTES, self.memory.cast());
        // SAFETY: the memory holds the piece until the wait is over, and the driver checks the buffer's range.
        self.wait(unsafe {
            enqueue_write_buffer(
                queue,
                buffer.get(),
                CL_NON_BLOCKING,
                offset,
                piece.len(),
                from,
                0,
                ptr::null(),
            )
        })
    }

    /// Reads the piece with that number.
    pub fn read(&mut self, buffer: &Buffer<u8>, (number, piece): (usize, &mut [u8])) -> Result<()> {
        let (queue, offset) = (self.queue.get(), number * PIECE_BYTES);
        let to = self.bytes()[..piece.len()].as_mut_ptr().cast();
        // SAFETY: the memory has room for the piece, and the driver checks the buffer's range.
        self.wait(unsafe {
            enqueue_read_buffer(queue, buffer.get(), CL_NON_BLOCKING, offset, piece.len(), to, 0, ptr::null())
        })?;
        piece.copy_from_slice(&self.bytes()[..piece.len()]);
        Ok(())
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: that is the buffer's one mapping, and nothing uses it now.
        let unmapped =
            unsafe { self.queue.enqueue_unmap_mem_object(self.owner.get(), self.memory.cast(), &[]) };
        _ = self.health.completed("release pinned memory", unmapped);
    }
}
