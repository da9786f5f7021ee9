//! Spreads a large transfer over threads, since one cannot copy as fast as a GPU's bus.

use std::thread;

use parking_lot::Mutex;

use crate::Result;

const MAX_LANES: usize = 8;

/// Pieces of memory that a device can reach directly, one for each thread. They are made when first needed.
pub struct Staging<Lane>(Mutex<Vec<Lane>>);

impl<Lane> Default for Staging<Lane> {
    fn default() -> Self {
        Staging(Mutex::default())
    }
}

impl<Lane: Send> Staging<Lane> {
    /// Calls `carry` once for each piece, in any order, with a lane that is in no other use.
    pub fn spread<Piece>(
        &self,
        pieces: impl ExactSizeIterator<Item = Piece> + Send,
        new_lane: impl Fn() -> Result<Lane>,
        carry: impl Fn(&mut Lane, Piece) -> Result<()> + Sync,
    ) -> Result<()> {
        let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_LANES).min(pieces.len());
        let (mut lanes, pieces) = (self.0.lock(), Mutex::new(pieces));
        while lanes.len() < count {
            match new_lane() {
                Ok(lane) => lanes.push(lane),
                Err(error) if lanes.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        let count = count.min(lanes.len());
        let work = |lane: &mut Lane| {
            std::iter::from_fn(|| pieces.lock().next()).try_for_each(|piece| carry(lane, piece))
        };
        let Some((own, others)) = lanes[..count].split_first_mut() else { return Ok(()) };
        thread::scope(|scope| {
            // If a thread cannot start, the others take its pieces.
            let threads: Vec<_> = others
                .iter_mut()
                .flat_map(|lane| thread::Builder::new().spawn_scoped(scope, || work(lane)))
                .collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("a copy does not panic"))
                .fold(work(own), Result::and)
        })
    }
}
