//! Gathers dispatches into few submissions, and keeps them in order with writes and reads.

use std::collections::VecDeque;
use std::sync::mpsc;

use fusewire_runtime::Result;
use parking_lot::{Mutex, MutexGuard};
use wgpu::BufferUsages;

use crate::health::Health;

/// A batch is submitted once it has this many dispatches, or enough work-items to hide the cost.
const BATCH_DISPATCHES: usize = 64;
const BATCH_ITEMS: u64 = 1 << 20;

/// The host runs at most this many submissions ahead, since each holds memory until it is done.
const MAX_IN_FLIGHT: usize = 32;

/// Transfers go through staging memory in pieces of this size.
const PIECE_BYTES: usize = 16 << 20;

/// The uniform buffer that holds a batch's arguments where they are not immediates.
const RING_BYTES: usize = 256 << 10;

/// Submissions and waits go to wgpu's core, since its own `poll` panics on finding the device lost.
type SubmissionIndex = u64;

const NATIVE: &str = "a native device belongs to wgpu's core";

pub(crate) struct Queue {
    pub device: wgpu::Device,
    pub health: Health,
    queue: wgpu::Queue,
    ring: wgpu::Buffer,
    ring_alignment: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    dispatches: Vec<Dispatch>,
    items: u64,
    ring: Vec<u8>,
    /// Bytes that were written since the last submission. wgpu copies them at the start of the next.
    staged: usize,
    in_flight: VecDeque<SubmissionIndex>,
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
    pub fn new(device: wgpu::Device, queue: wgpu::Queue, name: &str) -> Result<Queue> {
        let health = Health::watch(&device, name);
        let ring =
            device.create_buffer(&descriptor(RING_BYTES, BufferUsages::UNIFORM | BufferUsages::COPY_DST));
        let ring_alignment = device.limits().min_uniform_buffer_offset_alignment as usize;
        health.check()?;
        Ok(Queue { device, health, queue, ring, ring_alignment, state: Mutex::default() })
    }

    pub fn allocate(&self, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let create = || self.device.create_buffer(&descriptor(bytes, usage));
        self.health.attempt(&self.device, format_args!("allocate {bytes} bytes"), create)
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { queue: self, state: self.state.lock() }
    }

    fn wait(&self, submission: SubmissionIndex) -> Result<()> {
        self.health.check()?;
        let wait = wgpu::wgt::PollType::Wait { submission_index: Some(submission), timeout: None };
        self.device.as_core().expect(NATIVE).poll(wait).map_err(|error| self.health.fail(error))?;
        self.health.check()
    }

    pub fn finish(&self) -> Result<()> {
        let mut batch = self.batch();
        if !batch.state.dispatches.is_empty() || batch.state.staged > 0 {
            batch.submit(|_| {})?;
        }
        let last = batch.state.in_flight.back().copied();
        drop(batch);
        last.map_or_else(|| self.health.check(), |last| self.wait(last))
    }

    pub fn read(&self, buffer: &wgpu::Buffer, bytes: &mut [u8]) -> Result<()> {
        self.read_after(buffer, bytes, |copy| self.batch().submit(copy))
    }

    fn read_after(
        &self,
        buffer: &wgpu::Buffer,
        bytes: &mut [u8],
        mut submit: impl FnMut(&dyn Fn(&mut wgpu::CommandEncoder)) -> Result<SubmissionIndex>,
    ) -> Result<()> {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let staging = self.allocate(bytes.len().next_multiple_of(4).min(PIECE_BYTES), usage)?;
        for (piece, offset) in bytes.chunks_mut(PIECE_BYTES).zip((0..).step_by(PIECE_BYTES)) {
            let size = piece.len().next_multiple_of(4) as u64;
            let submission =
                submit(&|encoder| encoder.copy_buffer_to_buffer(buffer, offset, &staging, 0, size))?;
            let (sender, mapped) = mpsc::channel();
            staging.map_async(wgpu::MapMode::Read, ..size, move |outcome| sender.send(outcome).unwrap_or(()));
            self.wait(submission)?;
            // Another thread's wait may have taken the callback, and not yet have run it.
            mapped
                .recv()
                .map_err(|error| self.health.fail(error))?
                .map_err(|error| self.health.fail(error))?;
            let view = staging.get_mapped_range(..size).map_err(|error| self.health.fail(error))?;
            piece.copy_from_slice(&view[..piece.len()]);
            drop(view);
            staging.unmap();
        }
        self.health.check()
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

    pub fn dispatch(&mut self, dispatch: Dispatch, items: u64) -> Result<()> {
        self.state.dispatches.push(dispatch);
        self.state.items += items;
        if self.state.dispatches.len() >= BATCH_DISPATCHES || self.state.items >= BATCH_ITEMS {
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
        for (piece, offset) in words.chunks(PIECE_BYTES).zip((0..).step_by(PIECE_BYTES)) {
            self.stage(buffer, offset, piece)?;
        }
        if !tail.is_empty() {
            let mut word = [0; 4];
            word[..tail.len()].copy_from_slice(tail);
            self.stage(buffer, words.len() as u64, &word)?;
        }
        self.queue.health.check()
    }

    fn stage(&mut self, buffer: &wgpu::Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        self.queue.queue.write_buffer(buffer, offset, bytes);
        // Each write takes a staging buffer of its own, however small it is.
        self.state.staged += bytes.len().max(PIECE_BYTES / 256);
        if self.state.staged >= PIECE_BYTES {
            self.submit(|_| {})?;
        }
        Ok(())
    }

    /// Reads a buffer while no other thread can add to the queue.
    pub fn read(&mut self, buffer: &wgpu::Buffer, bytes: &mut [u8]) -> Result<()> {
        self.queue.read_after(buffer, bytes, |copy| self.submit(copy))
    }

    /// Submits the dispatches, and then whatever `last` encodes.
    fn submit(&mut self, last: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<SubmissionIndex> {
        let (Queue { device, health, queue, ring, .. }, state) = (self.queue, &mut *self.state);
        if !state.ring.is_empty() {
            queue.write_buffer(ring, 0, &state.ring);
            state.ring.clear();
        }
        let mut encoder = device.create_command_encoder(&Default::default());
        if !state.dispatches.is_empty() {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for Dispatch { pipeline, bindings, immediates, grid } in state.dispatches.drain(..) {
                pass.set_pipeline(&pipeline);
                pass.set_bind_group(0, &bindings, &[]);
                if !immediates.is_empty() {
                    pass.set_immediates(0, &immediates);
                }
                pass.dispatch_workgroups(grid.0, grid.1, 1);
            }
        }
        last(&mut encoder);
        (state.items, state.staged) = (0, 0);
        let commands = encoder.finish();
        let submission = queue.as_core().expect(NATIVE).submit(&[commands.as_core().expect(NATIVE)]);
        let submission = submission.ok_or_else(|| health.fail("a submission was refused"))?;
        state.in_flight.push_back(submission);
        let too_many = state.in_flight.len() > MAX_IN_FLIGHT;
        if let Some(oldest) = state.in_flight.pop_front_if(|_| too_many) {
            self.queue.wait(oldest)?;
        }
        health.check().map(|()| submission)
    }
}
