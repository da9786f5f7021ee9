//! Lets an interruption end a user's loop that would keep one group running for a long time.
//!
//! The usual code does not poll. A launch whose loops may make many trips runs other code, which reads a flag on each
//! trip. It runs on another thread, since only the calling one can be told to stop.

use std::collections::HashMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use fusewire_ir::kernel::{Address, Block, Builder, Inst, Kernel, Memory, Rewriter, Source, Value};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::{Error, ErrorKind, Result, check_interrupt};

use crate::code::Code;

/// With this many trips, a group takes about a tenth of a second.
const MANY_TRIPS: u64 = 1 << 14;

const POLL: Duration = Duration::from_millis(20);

/// What a kernel that has users' loops needs in order to be abandoned.
pub struct Loops {
    kernel: Kernel,
    /// For each loop, its bound and those of the loops around it. `None` is one that the kernel computes.
    nests: Vec<Vec<Option<Source>>>,
    polling: OnceLock<Result<Code>>,
}

fn is_poll(inst: &Inst) -> bool {
    matches!(inst, Inst::Poll { .. })
}

/// The kernel as it usually runs.
pub fn without_polls(kernel: &Kernel) -> Kernel {
    struct Remover;

    impl Rewriter for Remover {
        fn poll(&mut self, b: &mut Builder) -> Value {
            b.constant(true)
        }
    }

    kernel.rewrite(&mut Remover)
}

/// The kernel with one more buffer, whose only word is 0 until the launch is abandoned.
fn with_flag(kernel: &Kernel) -> Kernel {
    struct Reader(Option<Memory>);

    impl Rewriter for Reader {
        fn poll(&mut self, b: &mut Builder) -> Value {
            // A load from a writable buffer is never moved out of a loop.
            let flag = *self.0.get_or_insert_with(|| b.buffer(DType::U32, true));
            let first = b.int(b.index_type(), 0);
            let word = b.load(Address::new(flag, first));
            b.apply_int(Op::Eq, word, 0)
        }
    }

    kernel.rewrite(&mut Reader(None))
}

impl Loops {
    /// `None` if the kernel has no user's loop.
    pub fn of(kernel: &Kernel) -> Option<Loops> {
        kernel.contains(is_poll).then(|| {
            let sources = kernel.body.iter().filter_map(|inst| match inst {
                Inst::Define { result, source } => Some((*result, *source)),
                _ => None,
            });
            let mut nests = Vec::new();
            find_nests(&kernel.body, &sources.collect(), &[], &mut nests);
            Loops { kernel: kernel.clone(), nests, polling: OnceLock::new() }
        })
    }

    pub fn may_run_long(&self, scalars: &[Scalar]) -> bool {
        let trips = |bound: &Option<Source>| match *bound {
            Some(Source::Constant(bound)) => bound.to_int().max(0) as u64,
            Some(Source::Argument(slot)) => scalars[slot as usize].to_int().max(0) as u64,
            _ => u64::MAX,
        };
        self.nests.iter().any(|nest| nest.iter().map(trips).fold(1, u64::saturating_mul) > MANY_TRIPS)
    }

    /// The code that takes the flag's address after the other buffers'.
    pub fn polling(&self, compile: impl FnOnce(&Kernel) -> Result<Code>) -> Result<&Code> {
        self.polling.get_or_init(|| compile(&with_flag(&self.kernel))).as_ref().map_err(Error::clone)
    }
}

fn find_nests(
    block: &Block,
    sources: &HashMap<Value, Source>,
    outer: &[Option<Source>],
    nests: &mut Vec<Vec<Option<Source>>>,
) {
    for inst in block {
        let mut nest = outer.to_vec();
        if let Inst::Loop(repeat) = inst
            && repeat.body.iter().any(is_poll)
        {
            nest.push(sources.get(&repeat.end).copied());
            nests.push(nest.clone());
        }
        inst.blocks().into_iter().for_each(|inner| find_nests(inner, sources, &nest, nests));
    }
}

/// Runs a launch on another thread, and sets the flag if this one is interrupted.
pub fn watch(flag: &AtomicU32, launch: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        let started = thread::Builder::new().spawn_scoped(scope, move || sender.send(launch()));
        started.map_err(|error| Error::new(ErrorKind::Device, format!("cannot start a thread: {error}")))?;
        loop {
            match receiver.recv_timeout(POLL) {
                Ok(outcome) => return outcome,
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    check_interrupt().inspect_err(|_| flag.store(1, Relaxed))?
                }
                // The thread panicked, which the scope passes on.
                Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    })
}
