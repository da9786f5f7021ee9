//! Keeps a device's queue short, so that work stops soon after an interruption.
//!
//! Nothing tells how long a kernel will take before it has run. So each is first assumed to be slow, and every wait for
//! the device scales the estimates of the kernels that were queued to the time that they took together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::interrupt::{check_interrupt, is_interruptible};
use crate::{Backend, Result};

/// The host waits before it queues more than this. The device then rests for some microseconds.
const MAX_QUEUED: Duration = Duration::from_millis(200);

/// What a kernel's first launch is assumed to take. A wait for this much work or more can be interrupted.
const UNKNOWN: Duration = Duration::from_millis(40);

/// How often such a wait asks whether to stop.
const POLL: Duration = Duration::from_millis(20);

/// The time that one kernel of a plan takes.
#[derive(Default)]
pub(crate) struct Estimate(Mutex<Cost>);

#[derive(Default)]
struct Cost {
    seconds_per_group: Option<f64>,
    /// Whether a batch lists it.
    is_queued: bool,
}

/// What was launched since the last wait.
#[derive(Default)]
struct Batch {
    started: Option<Instant>,
    expected_seconds: f64,
    kernels: Vec<Arc<Estimate>>,
}

#[derive(Default)]
pub(crate) struct Pace(Mutex<Batch>);

impl Pace {
    /// Notes a launch that is about to be queued, after waiting for the device if it is far behind.
    pub fn admit(&self, backend: &impl Backend, kernel: &Arc<Estimate>, groups: u64) -> Result<()> {
        if self.holds(MAX_QUEUED) {
            self.finish(backend)?;
        }
        let (mut batch, mut cost) = (self.0.lock(), kernel.0.lock());
        let per_group = *cost.seconds_per_group.get_or_insert(UNKNOWN.as_secs_f64() / groups as f64);
        batch.started.get_or_insert_with(Instant::now);
        batch.expected_seconds += per_group * groups as f64;
        if !std::mem::replace(&mut cost.is_queued, true) {
            batch.kernels.push(kernel.clone());
        }
        Ok(())
    }

    pub fn finish(&self, backend: &impl Backend) -> Result<()> {
        self.wait(backend, || backend.finish())
    }

    /// Runs something that waits for all queued work. If that may take long, it is waited for first, in a way that
    /// can be interrupted.
    pub fn wait(&self, backend: &impl Backend, blocking: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.0.lock().started.is_none() {
            return blocking();
        }
        let start = Instant::now();
        if is_interruptible() && self.holds(UNKNOWN / 2) {
            while !backend.finish_within(POLL)? {
                check_interrupt()?;
            }
        }
        let batch = std::mem::take(&mut *self.0.lock());
        let outcome = blocking();
        batch.learn(start.elapsed());
        outcome
    }

    fn holds(&self, work: Duration) -> bool {
        self.0.lock().expected_seconds >= work.as_secs_f64()
    }
}

impl Batch {
    fn learn(self, waited: Duration) {
        let Some(started) = self.started else { return };
        // The host may have been idle since the start, so only the wait itself shows an estimate to be too low.
        let took =
            self.expected_seconds.clamp(waited.as_secs_f64(), started.elapsed().max(waited).as_secs_f64());
        let scale = took.max(1e-9) / self.expected_seconds;
        for kernel in self.kernels {
            let mut cost = kernel.0.lock();
            cost.seconds_per_group = cost.seconds_per_group.map(|seconds| seconds * scale);
            cost.is_queued = false;
        }
    }
}
