//! Gathers dispatches into few submissions, and keeps them in order with writes and reads.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use fusewire_runtime::Result;
use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};
use wgpu::BufferUsages;
use wgpu::wgc::device::WaitIdleError;

use crate::health::Health;
use crate::tally::Tally;

/// A GPU pauses between submissions. So an idle one is given its first batch as soon as that has enough work-items
/// to hide the cost, and then batches that grow, each of which is encoded while it runs the last.
const BATCH_ITEMS: u64 = 1 << 16;
const BATCH_GROWTH: usize = 4;
const MAX_BATCH_DISPATCHES: usize = 128;

/// The device is taken to be idle this long after a submission.
const IDLE_AFTER: Duration = Duration::from_millis(2);

/// A thread that sleeps in the driver wakes late, so a wait for a real GPU polls for this long first.
const POLL_TIME: Duration = Duration::from_millis(10);

const MAX_BIND_GROUPS: usize = 256;

/// The host runs at most this many submissions ahead, since each holds memory until it is done.
const MAX_IN_FLIGHT: usize = 32;

/// Writes are submitted once they hold this much of wgpu's staging memory.
const MAX_STAGED_BYTES: usize = 16 << 20;

/// The uniform buffer that holds a batch's arguments where they are not immediates.
const RING_BYTES: usize = 256 << 10;

/// Submissions and waits go to wgpu's core, since its own `poll` panics on finding the device lost.
pub(crate) type SubmissionIndex = u64;

const NATIVE: &str = "a native device belongs to wgpu's core";

pub(crate) struct Queue {
    pub device: wgpu::Device,
    pub health: Health,
    queue: wgpu::Queue,
    ring: wgpu::Buffer,
    ring_alignment: usize,
    poll_time: Duration,
    state: Mutex<State>,
}

struct State {
    dispatches: Vec<Dispatch>,
    items: u64,
    /// The fewest dispatches in the next batch, which is 0 after a wait.
    quota: usize,
    submitted: Option<Instant>,
    /// These keep their buffers alive, so they last only until the next allocation or wait.
    bind_groups: HashMap<(wgpu::BindGroupLayout, Vec<wgpu::Buffer>), wgpu::BindGroup>,
    ring: Vec<u8>,
    /// Bytes that were written since the last submission. wgpu copies them at the start of the next.
    staged: usize,
    in_flight: VecDeque<SubmissionIndex>,
    tally: Tally,
}

pub(crate) struct Dispatch {
    pub pipeline: wgpu::ComputePipeline,
    pub bindings: wgpu::BindGroup,
    pub immediates: Vec<u8>,
    pub grid: (u32, u32),
}

/// The sole right to add to the queue.
pub(crate) struct Batch<'a> {
    queue: &'a Queue,
    state: MutexGuard<'a, State>,
}

fn descriptor(bytes: usize, usage: BufferUsages) -> wgpu::BufferDescriptor<'static> {
    wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false }
}

impl Queue {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue, health: Health, hardware: bool) -> Result<Queue> {
        let poll_time = if hardware { POLL_TIME } else { Duration::ZERO };
        let ring =
            device.create_buffer(&descriptor(RING_BYTES, BufferUsages::UNIFORM | BufferUsages::COPY_DST));
        let ring_alignment = device.limits().min_uniform_buffer_offset_alignment as usize;
        let state = Mutex::new(State {
            dispatches: Vec::new(),
            items: 0,
            quota: 0,
            submitted: None,
            bind_groups: HashMap::new(),
            ring: Vec::new(),
            staged: 0,
            in_flight: VecDeque::new(),
            tally: Tally::new(&device, &health)?,
        });
        Ok(Queue { device, health, queue, ring, ring_alignment, poll_time, state })
    }

    pub fn allocate(&self, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let create = || self.device.create_buffer(&descriptor(bytes, usage));
        self.health.attempt(&self.device, format_args!("allocate {bytes} bytes"), create)
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { queue: self, state: self.state.lock() }
    }

    pub fn wait(&self, submission: SubmissionIndex) -> Result<()> {
        self.wait_within(submission, None).map(drop)
    }

    /// Tells whether the submission was done in time.
    fn wait_within(&self, submission: SubmissionIndex, time: Option<Duration>) -> Result<bool> {
        self.health.check()?;
        let start = Instant::now();
        loop {
            let polls = start.elapsed() < self.poll_time;
            let timeout = if polls { Some(Duration::ZERO) } else { time };
            let wait = wgpu::wgt::PollType::Wait { submission_index: Some(submission), timeout };
            match self.device.as_core().expect(NATIVE).poll(wait) {
                Ok(_) => return self.health.check().map(|()| true),
                Err(WaitIdleError::Timeout) if polls => std::thread::yield_now(),
                Err(WaitIdleError::Timeout) if time.is_some() => return Ok(false),
                Err(error) => return Err(self.health.fail(error)),
            }
        }
    }

    /// Tells whether all the work was done in time.
    pub fn finish_within(&self, time: Option<Duration>) -> Result<bool> {
        let mut batch = self.batch();
        batch.flush()?;
        batch.rest();
        let last = batch.state.in_flight.back().copied();
        drop(batch);
        last.map_or_else(|| self.health.check().map(|()| true), |last| self.wait_within(last, time))
    }

    /// Whether some work is older than this, and no read has shown yet that it ran.
    pub fn has_unread_work(&self, age: Duration) -> bool {
        self.state.lock().tally.unread_since().is_some_and(|since| since.elapsed() > age)
    }

    /// wgpu frees a dropped buffer when it next polls, if no bind group and no pending work holds it.
    pub fn reclaim(&self) {
        self.batch().forget_bindings();
        // A failure shows again at the next wait.
        _ = self.device.as_core().expect(NATIVE).poll(wgpu::wgt::PollType::Poll);
    }
}

impl<'a> Batch<'a> {
    /// Puts the arguments of the next dispatch in the ring.
    pub fn uniform(&mut self, arguments: &[u8]) -> Result<wgpu::BufferBinding<'a>> {
        let size = arguments.len().next_multiple_of(self.queue.ring_alignment);
        if self.state.ring.len() + size > RING_BYTES {
            self.submit(|_| {})?;
        }
        let offset = self.state.ring.len();
        self.state.ring.extend(arguments);
        self.state.ring.resize(offset + size, 0);
        Ok(wgpu::BufferBinding {
            buffer: &self.queue.ring,
            offset: offset as u64,
            size: wgpu::BufferSize::new(size as u64),
        })
    }

    /// Binds whole buffers, and then any arguments.
    pub fn bind(
        &mut self,
        layout: &wgpu::BindGroupLayout,
        buffers: Vec<wgpu::Buffer>,
        uniform: Option<wgpu::BufferBinding>,
    ) -> wgpu::BindGroup {
        let create = |buffers: &[wgpu::Buffer]| {
            let whole = buffers.iter().map(wgpu::Buffer::as_entire_binding);
            let resources = whole.chain(uniform.clone().map(wgpu::BindingResource::Buffer));
            let entries =
                resources.zip(0..).map(|(resource, binding)| wgpu::BindGroupEntry { binding, resource });
            self.queue.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout,
                entries: &entries.collect_vec(),
            })
        };
        if uniform.is_some() {
            return create(&buffers);
        }
        #[allow(clippy::mutable_key_type, reason = "wgpu hashes a handle's identity")]
        let known = &mut self.state.bind_groups;
        if known.len() >= MAX_BIND_GROUPS {
            known.clear();
        }
        known.entry((layout.clone(), buffers)).or_insert_with_key(|(_, buffers)| create(buffers)).clone()
    }

    pub fn forget_bindings(&mut self) {
        self.state.bind_groups.clear();
    }

    /// Tells that the host is about to wait for all that was submitted.
    pub fn rest(&mut self) {
        self.state.quota = 0;
        self.forget_bindings();
    }

    pub fn flush(&mut self) -> Result<()> {
        if !self.state.dispatches.is_empty() || self.state.staged > 0 {
            self.submit(|_| {})?;
        }
        self.queue.health.check()
    }

    pub fn dispatch(&mut self, dispatch: Dispatch, items: u64) -> Result<()> {
        self.state.dispatches.push(dispatch);
        self.state.items += items;
        if self.state.submitted.is_some_and(|submitted| submitted.elapsed() > IDLE_AFTER) {
            self.state.quota = 0;
        }
        let count = self.state.dispatches.len();
        if count >= MAX_BATCH_DISPATCHES || (count >= self.state.quota && self.state.items >= BATCH_ITEMS) {
            self.state.quota = count * BATCH_GROWTH;
            self.submit(|_| {})?;
        }
        self.queue.health.check()
    }

    pub fn write(&mut self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        // The copy would overtake dispatches that are not yet submitted, and they may use this buffer.
        if !self.state.dispatches.is_empty() {
            self.submit(|_| {})?;
        }
        let (words, tail) = bytes.split_at(bytes.len() / 4 * 4);
        if !words.is_empty() {
            self.stage(buffer, 0, words)?;
        }
        if !tail.is_empty() {
            let mut word = [0; 4];
            word[..tail.len()].copy_from_slice(tail);
            self.stage(buffer, words.len() as u64, &word)?;
        }
        self.queue.health.check()
    }

    fn stage(&mut self, buffer: &wgpu::Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        let Queue { device, health, queue, .. } = self.queue;
        // A program's own device has its own handler, which would leave the buffer stale in silence.
        health.attempt(device, "upload an array", || queue.write_buffer(buffer, offset, bytes))?;
        // Each write takes a staging buffer of its own, however small it is.
        self.state.staged += bytes.len().max(MAX_STAGED_BYTES / 256);
        if self.state.staged >= MAX_STAGED_BYTES {
            self.submit(|_| {})?;
        }
        Ok(())
    }

    /// Submits the dispatches, and then whatever `last` encodes.
    pub fn submit(&mut self, last: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<SubmissionIndex> {
        let mut encoder = self.encode(false);
        last(&mut encoder);
        self.hand_over(encoder)
    }

    /// Submits the dispatches, then copies `size` bytes of a buffer to the start of `staging`, and the tally after them.
    /// Gives what that must be. `held` is the tally that is there already, if that is known.
    pub fn submit_read(
        &mut self,
        (buffer, offset, size): (&wgpu::Buffer, u64, u64),
        staging: &wgpu::Buffer,
        held: Option<u32>,
    ) -> Result<(SubmissionIndex, u32)> {
        // Unless the tally moves on, the last read's would vouch for a copy that did not run.
        let mut encoder = self.encode(held.is_none_or(|held| held == self.state.tally.expected()));
        encoder.copy_buffer_to_buffer(buffer, offset, staging, 0, size);
        self.state.tally.copy(&mut encoder, staging, size);
        Ok((self.hand_over(encoder)?, self.state.tally.expected()))
    }

    /// Starts a submission with the dispatches. It is counted if there are any, or if it must be.
    fn encode(&mut self, must_count: bool) -> wgpu::CommandEncoder {
        let (Queue { device, queue, ring, .. }, state) = (self.queue, &mut *self.state);
        if !state.ring.is_empty() {
            queue.write_buffer(ring, 0, &state.ring);
            state.ring.clear();
        }
        let mut encoder = device.create_command_encoder(&Default::default());
        if must_count || !state.dispatches.is_empty() {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for Dispatch { pipeline, bindings, immediates, grid } in state.dispatches.drain(..) {
                pass.set_pipeline(&pipeline);
                pass.set_bind_group(0, &bindings, &[]);
                if !immediates.is_empty() {
                    pass.set_immediates(0, &immediates);
                }
                pass.dispatch_workgroups(grid.0, grid.1, 1);
            }
            state.tally.count(pass);
        }
        encoder
    }

    /// Drops the next submission, as a watchdog would.
    #[cfg(test)]
    pub fn lose(&mut self) {
        drop(self.encode(false));
    }

    fn hand_over(&mut self, encoder: wgpu::CommandEncoder) -> Result<SubmissionIndex> {
        let (Queue { health, queue, .. }, state) = (self.queue, &mut *self.state);
        (state.items, state.staged) = (0, 0);
        let commands = encoder.finish();
        let submission = queue.as_core().expect(NATIVE).submit(&[commands.as_core().expect(NATIVE)]);
        let submission = submission.ok_or_else(|| health.fail("a submission was refused"))?;
        state.submitted = Some(Instant::now());
        state.in_flight.push_back(submission);
        let too_many = state.in_flight.len() > MAX_IN_FLIGHT;
        if let Some(oldest) = state.in_flight.pop_front_if(|_| too_many) {
            self.queue.wait(oldest)?;
        }
        health.check().map(|()| submission)
    }
}
