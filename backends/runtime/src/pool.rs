//! Keeps released buffers, so that a steady loop asks the device for nothing.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Backend, Error, ErrorKind, HostData, Process, Result, Storage};

/// The pool keeps this much, or as much as was ever live at once if that is more.
const MIN_KEPT_BYTES: usize = 64 << 20;
const MAX_KEPT_BUFFERS: usize = 256;

/// A back end and its memory.
pub(crate) struct Pool<B: Backend> {
    state: Mutex<State<B::Buffer>>,
    pub backend: B,
    opener: Process,
}

struct State<Buffer> {
    /// Capacities and buffers, the most recently released last.
    free: VecDeque<(usize, Buffer)>,
    free_bytes: usize,
    live_bytes: usize,
    peak_bytes: usize,
    allocations: u64,
}

/// Elements on a device. The memory goes back to the pool when they are dropped.
pub(crate) struct Resident<B: Backend> {
    /// `None` for no elements, since devices refuse empty buffers.
    buffer: Option<B::Buffer>,
    size: usize,
    /// 0 if the memory is not the pool's.
    capacity: usize,
    pool: Arc<Pool<B>>,
}

/// Rounds up by at most an eighth, so that arrays of similar sizes share buffers.
fn capacity_for(size: usize, limit: usize) -> usize {
    let step = (size.next_power_of_two() / 16).max(64);
    size.next_multiple_of(step).min(limit)
}

impl<B: Backend> Pool<B> {
    pub fn new(backend: B) -> Arc<Pool<B>> {
        let state =
            State { free: VecDeque::new(), free_bytes: 0, live_bytes: 0, peak_bytes: 0, allocations: 0 };
        Arc::new(Pool { backend, state: Mutex::new(state), opener: Process::current() })
    }

    /// Fails in a forked child, unless the back end may be used there.
    pub fn check_process(&self) -> Result<()> {
        if self.backend.survives_fork() {
            Ok(())
        } else {
            self.opener.check_driver(&self.backend.device().name)
        }
    }

    /// The allocations so far, the bytes in use, and the most that ever were.
    pub fn usage(&self) -> (u64, u64, u64) {
        let state = self.state.lock();
        (state.allocations, state.live_bytes as u64, state.peak_bytes as u64)
    }

    /// Gives the free buffers back to the device, and keeps fewer from now on.
    pub fn release(&self) {
        if self.check_process().is_ok() {
            let mut state = self.state.lock();
            state.peak_bytes = state.live_bytes;
            state.trim(0);
        }
    }

    pub fn allocate(self: &Arc<Self>, size: u128) -> Result<Resident<B>> {
        self.check_process()?;
        let device = self.backend.device();
        let limit = device.capabilities.max_buffer_bytes.min(isize::MAX as u64 / 2) as usize / 64 * 64;
        if size > limit as u128 {
            let message = format!(
                "an array of {size} bytes is past the limit of `{}`: {limit} bytes in one buffer",
                device.name
            );
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        let (size, pool) = (size as usize, self.clone());
        if size == 0 {
            return Ok(Resident { buffer: None, size, capacity: 0, pool });
        }
        let capacity = capacity_for(size, limit);
        let mut buffer = self.reuse(capacity).map_or_else(|| self.fresh(capacity), Ok)?;
        self.backend.assign(&mut buffer, size);
        let mut state = self.state.lock();
        state.live_bytes += capacity;
        state.peak_bytes = state.peak_bytes.max(state.live_bytes);
        Ok(Resident { buffer: Some(buffer), size, capacity, pool })
    }

    pub fn upload(self: &Arc<Self>, data: &HostData) -> Result<Resident<B>> {
        self.check_process()?;
        let size = data.bytes().len();
        if let Some(buffer) = self.backend.share(data).filter(|_| size > 0) {
            return Ok(self.adopt(buffer, size));
        }
        self.copy(data.bytes())
    }

    /// Elements in memory that is not the pool's, and that it will never hand out.
    pub fn adopt(self: &Arc<Self>, buffer: B::Buffer, size: usize) -> Resident<B> {
        Resident { buffer: (size > 0).then_some(buffer), size, capacity: 0, pool: self.clone() }
    }

    pub fn copy(self: &Arc<Self>, bytes: &[u8]) -> Result<Resident<B>> {
        let mut resident = self.allocate(bytes.len() as u128)?;
        if let Some(buffer) = &mut resident.buffer {
            self.backend.write(buffer, bytes)?;
        }
        Ok(resident)
    }

    fn reuse(&self, capacity: usize) -> Option<B::Buffer> {
        let mut state = self.state.lock();
        let position = state.free.iter().rposition(|(free, _)| *free == capacity)?;
        state.free_bytes -= capacity;
        state.free.remove(position).map(|(_, buffer)| buffer)
    }

    fn fresh(&self, capacity: usize) -> Result<B::Buffer> {
        self.state.lock().allocations += 1;
        match self.backend.allocate(capacity) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.state.lock().trim(0);
                self.backend.finish()?;
                self.backend.allocate(capacity)
            }
            outcome => outcome,
        }
    }
}

impl<Buffer> State<Buffer> {
    fn trim(&mut self, bytes: usize) {
        while self.free_bytes > bytes || self.free.len() > MAX_KEPT_BUFFERS {
            self.free_bytes -= self.free.pop_front().map_or(0, |(capacity, _)| capacity);
        }
    }
}

impl<B: Backend> Resident<B> {
    pub fn buffer(&self) -> Option<&B::Buffer> {
        self.buffer.as_ref()
    }

    pub fn belongs_to(&self, pool: &Arc<Pool<B>>) -> bool {
        Arc::ptr_eq(&self.pool, pool)
    }
}

impl<B: Backend> Storage for Resident<B> {
    fn size(&self) -> usize {
        self.size
    }

    fn read(&self, bytes: &mut [u8]) -> Result<()> {
        assert_eq!(bytes.len(), self.size, "the destination has the wrong size");
        self.pool.check_process()?;
        self.buffer.as_ref().map_or(Ok(()), |buffer| self.pool.backend.read(buffer, bytes))
    }
}

impl<B: Backend> Drop for Resident<B> {
    fn drop(&mut self) {
        if self.pool.check_process().is_err() {
            std::mem::forget((self.buffer.take(), self.pool.clone()));
        } else if let Some(buffer) = self.buffer.take_if(|_| self.capacity > 0) {
            let mut state = self.pool.state.lock();
            state.live_bytes -= self.capacity;
            state.free_bytes += self.capacity;
            state.free.push_back((self.capacity, buffer));
            let kept = state.peak_bytes.max(MIN_KEPT_BYTES);
            state.trim(kept);
        }
    }
}
