use std::thread::{self, JoinHandle};

use fusewire_runtime::{Error, ErrorKind, Result};

use super::Target;
use crate::Arrays;
use crate::arrays::{from_nodes, nodes};

/// An evaluation that is under way. If it is dropped, the work still finishes.
#[must_use = "the results and any error come from `wait`"]
#[derive(Debug)]
pub struct Pending<R>(Result<JoinHandle<Result<R>>>);

impl Target {
    /// Starts [`Target::eval`] on another thread, and returns at once, before anything is compiled.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let pending = Target::named("cpu")?.start(Array::from(vec![1, 2, 3]).sum(..));
    /// assert_eq!(pending.wait()?.to_scalar()?, 6);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    pub fn start<A: Arrays<Owned: Send + 'static>>(&self, arrays: A) -> Pending<A::Owned> {
        let (target, arrays) = (self.clone(), from_nodes(&arrays, nodes(&arrays)));
        let work = move || target.eval(arrays).and_then(|results| target.finish().map(|()| results));
        let no_thread = |error| Error::new(ErrorKind::OutOfMemory, format!("cannot start a thread: {error}"));
        Pending(thread::Builder::new().name("fusewire-eval".into()).spawn(work).map_err(no_thread))
    }
}

impl<R> Pending<R> {
    /// Whether [`Pending::wait`] would return at once.
    pub fn is_ready(&self) -> bool {
        self.0.as_ref().map_or(true, JoinHandle::is_finished)
    }

    /// Waits until the device has computed the results.
    pub fn wait(self) -> Result<R> {
        self.0?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
