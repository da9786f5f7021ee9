//! Copies between the host and buffers. Large copies go in pieces, through mapped buffers that are kept.

use std::sync::mpsc;

use fusewire_runtime::{Result, Staging};
use parking_lot::Mutex;
use wgpu::{BufferUsages, MapMode};

use crate::queue::{Batch, Queue, SubmissionIndex};
use crate::tally::COUNT_BYTES;

const PIECE_BYTES: usize = 4 << 20;

/// Reads of up to this size, such as a check's, take less time than making a buffer for them would.
const SMALL_BYTES: usize = 4 << 10;

const UPWARDS: BufferUsages = BufferUsages::MAP_WRITE.union(BufferUsages::COPY_SRC);
const DOWNWARDS: BufferUsages = BufferUsages::MAP_READ.union(BufferUsages::COPY_DST);

#[derive(Default)]
pub(crate) struct Transfers {
    up: Staging<Lane>,
    down: Staging<Lane>,
    small: Mutex<Vec<Lane>>,
}

struct Lane {
    staging: wgpu::Buffer,
    last_use: SubmissionIndex,
    /// The tally that its last read must bring.
    tally: Option<u32>,
}

/// wgpu copies whole words.
fn padded(bytes: &[u8]) -> u64 {
    bytes.len().next_multiple_of(4) as u64
}

impl Lane {
    fn new(queue: &Queue, bytes: usize, usage: BufferUsages) -> Result<Lane> {
        Ok(Lane {
            staging: queue.allocate(bytes.next_multiple_of(4) + COUNT_BYTES, usage)?,
            last_use: 0,
            tally: None,
        })
    }

    fn map(&self, queue: &Queue, mode: MapMode, size: u64) -> Result<()> {
        let (sender, mapped) = mpsc::channel();
        self.staging.map_async(mode, ..size, move |outcome| sender.send(outcome).unwrap_or(()));
        queue.wait(self.last_use)?;
        // Another thread's wait may have taken the callback, and not yet have run it.
        mapped.recv().map_err(|error| queue.health.fail(error))?.map_err(|error| queue.health.fail(error))
    }

    fn send(&mut self, queue: &Queue, buffer: &wgpu::Buffer, offset: u64, piece: &[u8]) -> Result<()> {
        let size = padded(piece);
        self.map(queue, MapMode::Write, size)?;
        let mut view = self.staging.get_mapped_range_mut(..size).map_err(|error| queue.health.fail(error))?;
        view.slice(..piece.len()).copy_from_slice(piece);
        drop(view);
        self.staging.unmap();
        self.last_use = queue
            .batch()
            .submit(|encoder| encoder.copy_buffer_to_buffer(&self.staging, 0, buffer, offset, size))?;
        Ok(())
    }

    fn request(&mut self, batch: &mut Batch, buffer: &wgpu::Buffer, offset: u64, size: u64) -> Result<()> {
        let (submission, tally) = batch.submit_read((buffer, offset, size), &self.staging, self.tally)?;
        (self.last_use, self.tally) = (submission, Some(tally));
        batch.rest();
        Ok(())
    }

    fn receive(&self, queue: &Queue, piece: &mut [u8]) -> Result<()> {
        let size = padded(piece) + COUNT_BYTES as u64;
        self.map(queue, MapMode::Read, size)?;
        let view = self.staging.get_mapped_range(..size).map_err(|error| queue.health.fail(error))?;
        if view.last_chunk().copied().map(u32::from_le_bytes) == self.tally {
            piece.copy_from_slice(&view[..piece.len()]);
        } else {
            queue
                .health
                .fail("some of its work did not run, as when the system's watchdog stops a long kernel");
        }
        drop(view);
        self.staging.unmap();
        queue.health.check()
    }
}

impl Transfers {
    pub fn write(&self, queue: &Queue, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        if bytes.len() <= PIECE_BYTES {
            return queue.batch().write(buffer, bytes);
        }
        self.up.spread(
            bytes.chunks(PIECE_BYTES).enumerate(),
            || Lane::new(queue, PIECE_BYTES, UPWARDS),
            |lane, (number, piece)| lane.send(queue, buffer, (number * PIECE_BYTES) as u64, piece),
        )
    }

    pub fn read(&self, queue: &Queue, buffer: &wgpu::Buffer, bytes: &mut [u8]) -> Result<()> {
        let fetch = |lane: &mut Lane, (number, piece): (usize, &mut [u8])| {
            lane.request(&mut queue.batch(), buffer, (number * PIECE_BYTES) as u64, padded(piece))?;
            lane.receive(queue, piece)
        };
        if bytes.len() <= SMALL_BYTES {
            let kept = self.small.lock().pop();
            let mut lane = kept.map_or_else(|| Lane::new(queue, SMALL_BYTES, DOWNWARDS), Ok)?;
            return fetch(&mut lane, (0, bytes)).map(|()| self.small.lock().push(lane));
        }
        if bytes.len() <= PIECE_BYTES {
            return fetch(&mut Lane::new(queue, bytes.len(), DOWNWARDS)?, (0, bytes));
        }
        self.down.spread(
            bytes.chunks_mut(PIECE_BYTES).enumerate(),
            || Lane::new(queue, PIECE_BYTES, DOWNWARDS),
            fetch,
        )
    }

    /// Reads a few bytes while no other thread can add to the queue.
    pub fn read_now(queue: &Queue, batch: &mut Batch, buffer: &wgpu::Buffer, bytes: &mut [u8]) -> Result<()> {
        let mut lane = Lane::new(queue, bytes.len(), DOWNWARDS)?;
        lane.request(batch, buffer, 0, padded(bytes))?;
        lane.receive(queue, bytes)
    }
}
