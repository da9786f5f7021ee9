//! Shares a short job among threads that last only as long as it does.

use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

use crate::Result;

/// Asking is slow, since it reads the process's quotas from files.
pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// Calls `work` once for each piece, in any order, with a thread for each worker. The first is the caller's thread.
pub(crate) fn share_out<Worker: Send, Piece>(
    workers: &mut [Worker],
    pieces: impl Iterator<Item = Piece> + Send,
    work: impl Fn(&mut Worker, Piece) -> Result<()> + Sync,
) -> Result<()> {
    let pieces = Mutex::new(pieces);
    let take_pieces = |worker: &mut Worker| {
        std::iter::from_fn(|| pieces.lock().next()).try_for_each(|piece| work(worker, piece))
    };
    let Some((own, others)) = workers.split_first_mut() else { return Ok(()) };
    thread::scope(|scope| {
        // If a thread cannot start, the others take its pieces.
        let threads: Vec<_> = others
            .iter_mut()
            .flat_map(|worker| thread::Builder::new().spawn_scoped(scope, || take_pieces(worker)))
            .collect();
        let joined =
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        joined.fold(take_pieces(own), Result::and)
    })
}
