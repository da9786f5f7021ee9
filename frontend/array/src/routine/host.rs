//! Steps that the host's libraries do, on whole arrays.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fusewire_ir::Family;
use fusewire_ir::graph::{Library, Operation, Type};
use fusewire_runtime::{Error, ErrorKind, Process, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Site;
use crate::arrays::nodes;
use crate::lazy::Build;
use crate::{Array, DynArray};

impl Site<'_> {
    /// Arrays that `work` computes from the operands' bytes: row-major, aligned, and with complex parts interleaved. It
    /// must write each byte of the results before it reads it. Rayon gives it as many threads as the target has.
    pub fn on_host(
        &self,
        name: &'static str,
        operands: &[DynArray],
        results: &[Type],
        work: impl Fn(&[&[u8]], &mut [&mut [u8]]) -> Result<()> + Send + Sync + 'static,
    ) -> Vec<DynArray> {
        // Beside a GPU, 0 asks for a thread on each core.
        let threads = if self.capabilities.family == Family::Cpu {
            self.capabilities.compute_units as usize
        } else {
            0
        };
        let guarded = move |operands: &[&[u8]], results: &mut [&mut [u8]]| {
            let outcome =
                catch_unwind(AssertUnwindSafe(|| with_threads(threads, || work(operands, results))));
            Ok(outcome
                .unwrap_or_else(|_| Err(Error::new(ErrorKind::Internal, format!("{name} panicked"))))?)
        };
        let library = Operation::Library(Library { name, work: Arc::new(guarded) });
        match nodes(&operands)
            .and_then(|operands| Build::new(name).several(library, &operands, results.to_vec()))
        {
            Ok(results) => results.into_iter().map(|result| Array::from_node(Ok(result))).collect(),
            Err(error) => vec![Array::from_node(Err(error)); results.len()],
        }
    }
}

/// Rayon's own pool may have more threads than the target was given, and a forked child has none of them.
fn with_threads(threads: usize, work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    static POOLS: parking_lot::Mutex<Vec<(Process, usize, Arc<ThreadPool>)>> =
        parking_lot::Mutex::new(Vec::new());
    let mut pools = POOLS.lock();
    let known = pools.iter().position(|(starter, own, _)| starter.is_current() && *own == threads);
    let pool = match known {
        Some(place) => pools[place].2.clone(),
        None => {
            let builder =
                ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "fusewire-library".into());
            let no_thread =
                |error| Error::new(ErrorKind::OutOfMemory, format!("cannot start a thread: {error}"));
            pools
                .push_mut((Process::current(), threads, Arc::new(builder.build().map_err(no_thread)?)))
                .2
                .clone()
        }
    };
    drop(pools);
    pool.install(work)
}
