//! Keeps released buffers, so that a steady loop asks the device for nothing.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use fusewire_ir::{Family, Scalar};
use parking_lot::Mutex;

use crate::pace::{Estimate, Pace};
use crate::process::between_forks;
use crate::spare::Spare;
use crate::{Backend, Error, ErrorKind, HostData, Process, Result, Stats, Storage};

/// How often a thread looks for unused buffers, for as long as the pool holds an excess.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

/// A back end and its memory.
pub(crate) struct Pool<B: Backend> {
    state: Mutex<State<B::Buffer>>,
    pub backend: B,
    pace: Pace,
    opener: Process,
}

struct State<Buffer> {
    spare: Spare<Buffer>,
    /// The process in which a thread is sweeping. A forked child needs its own.
    sweeper: Option<Process>,
    made_bytes: u64,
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
        let state = State {
            spare: Spare::new(),
            sweeper: None,
            made_bytes: 0,
            live_bytes: 0,
            peak_bytes: 0,
            allocations: 0,
        };
        Arc::new(Pool {
            backend,
            state: Mutex::new(state),
            pace: Pace::default(),
            opener: Process::current(),
        })
    }

    /// Gives `launch` each part of a kernel's groups, at a pace that the device can keep. A CPU queues nothing.
    pub fn launch(
        &self,
        kernel: (&Arc<Estimate>, &[Scalar]),
        groups: u64,
        launch: impl Fn(Range<u64>) -> Result<()>,
    ) -> Result<()> {
        match self.backend.device().capabilities.family {
            Family::Cpu => launch(0..groups),
            Family::Gpu => self.pace.launch(&self.backend, kernel, groups, launch),
        }
    }

    pub fn finish(&self) -> Result<()> {
        self.check_process()?;
        self.pace.finish(&self.backend)
    }

    /// Fails in a forked child, unless the back end may be used there.
    pub fn check_process(&self) -> Result<()> {
        if self.backend.survives_fork() {
            Ok(())
        } else {
            self.opener.check_driver(&self.backend.device().name)
        }
    }

    /// The counts that concern memory.
    pub fn usage(&self) -> Stats {
        let state = self.state.lock();
        let [bytes_live, bytes_peak] = [state.live_bytes, state.peak_bytes].map(|bytes| bytes as u64);
        Stats {
            allocations: state.allocations,
            bytes_made: state.made_bytes,
            bytes_live,
            bytes_peak,
            ..Stats::default()
        }
    }

    /// Gives the free buffers back to the device, and keeps fewer from now on.
    pub fn release(&self) {
        if self.check_process().is_ok() {
            let mut state = self.state.lock();
            state.peak_bytes = state.live_bytes;
            state.spare.clear();
            drop(state);
            self.backend.reclaim();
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
        let reused = self.state.lock().spare.take(capacity);
        let mut buffer = reused.map_or_else(|| self.fresh(capacity), Ok)?;
        self.backend.assign(&mut buffer, size);
        let mut state = self.state.lock();
        state.spare.note_use(capacity, Instant::now);
        state.made_bytes += size as u64;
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
        resident.write(bytes).map(|()| resident)
    }

    fn fresh(&self, capacity: usize) -> Result<B::Buffer> {
        self.state.lock().allocations += 1;
        match self.backend.allocate(capacity) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.state.lock().spare.clear();
                self.backend.finish()?;
                self.backend.allocate(capacity)
            }
            outcome => outcome,
        }
    }

    fn take_back(self: &Arc<Self>, buffer: B::Buffer, capacity: usize) {
        let mut state = self.state.lock();
        state.live_bytes -= capacity;
        let peak = state.peak_bytes;
        let gave_back = state.spare.put(buffer, capacity, peak, Instant::now);
        if state.spare.has_excess() && !state.sweeper.is_some_and(Process::is_current) {
            let pool = Arc::downgrade(self);
            let sweeper = thread::Builder::new().name("fusewire-sweeper".into());
            // If no thread can start, the next release tries again.
            state.sweeper = sweeper.spawn(move || sweep(&pool)).ok().map(|_| Process::current());
        }
        drop(state);
        if gave_back {
            self.backend.reclaim();
        }
    }

    /// Gives back what has lain unused, and tells whether an excess is left.
    fn expire(&self) -> bool {
        let mut state = self.state.lock();
        let gave_back = state.spare.expire(Instant::now());
        let has_excess = state.spare.has_excess();
        state.sweeper.take_if(|_| !has_excess);
        drop(state);
        if gave_back {
            self.backend.reclaim();
        }
        has_excess
    }
}

/// The program may never call again, so a thread has to notice that memory is unused.
fn sweep<B: Backend>(pool: &Weak<Pool<B>>) {
    loop {
        thread::sleep(SWEEP_INTERVAL);
        if !between_forks(|| pool.upgrade().is_some_and(|pool| pool.expire())) {
            return;
        }
    }
}

impl<B: Backend> Resident<B> {
    pub fn buffer(&self) -> Option<&B::Buffer> {
        self.buffer.as_ref()
    }

    /// For elements that were just allocated.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.as_mut().map_or(Ok(()), |buffer| self.pool.backend.write(buffer, bytes))
    }

    /// Likewise, if the host can write them in place.
    pub fn on_host_mut(&mut self) -> Option<&mut [u8]> {
        self.buffer.as_mut().map_or(Some(&mut []), |buffer| self.pool.backend.on_host_mut(buffer, self.size))
    }

    /// False for memory that is shared with the program.
    pub fn is_writable(&self) -> bool {
        self.capacity > 0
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
        let Pool { backend, pace, .. } = &*self.pool;
        self.buffer.as_ref().map_or(Ok(()), |buffer| pace.wait(backend, || backend.read(buffer, bytes)))
    }

    fn on_host(&self) -> Option<&[u8]> {
        self.buffer.as_ref().map_or(Some(&[]), |buffer| self.pool.backend.on_host(buffer, self.size))
    }

    fn writable_on_host(&mut self) -> Option<&mut [u8]> {
        if self.is_writable() { self.on_host_mut() } else { None }
    }
}

impl<B: Backend> Drop for Resident<B> {
    fn drop(&mut self) {
        if self.pool.check_process().is_err() {
            std::mem::forget((self.buffer.take(), self.pool.clone()));
        } else if let Some(buffer) = self.buffer.take_if(|_| self.capacity > 0) {
            self.pool.take_back(buffer, self.capacity);
        }
    }
}
