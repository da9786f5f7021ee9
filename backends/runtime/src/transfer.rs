//! Spreads a large transfer over threads, since one cannot copy as fast as a GPU's bus.

use parking_lot::Mutex;

use crate::Result;
use crate::threads::{CORES, share_out};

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
        let count = CORES.min(MAX_LANES).min(pieces.len());
        let mut lanes = self.0.lock();
        while lanes.len() < count {
            match new_lane() {
                Ok(lane) => lanes.push(lane),
                Err(error) if lanes.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        let count = count.min(lanes.len());
        share_out(&mut lanes[..count], pieces, carry)
    }
}
