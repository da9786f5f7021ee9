//! Keeps a device's queue and each launch short, so that work stops soon after an interruption and no watchdog ends it.
//!
//! Nothing tells how long a kernel will take before it has run. So each is first assumed to be slow, and every wait for
//! the device scales the estimates of the kernels that were queued to the time that they took together. A launch that
//! may be long is cut between groups, and each part is waited for before the next is sized.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fusewire_ir::Scalar;
use parking_lot::Mutex;

use crate::interrupt::{check_interrupt, is_interruptible};
use crate::{Backend, Result};

/// The host waits before it queues more than this. The device then rests for some microseconds.
const MAX_QUEUED: Duration = Duration::from_millis(200);

/// What a kernel's first launch is assumed to take. A wait for this much work or more can be interrupted.
const UNKNOWN: Duration = Duration::from_millis(40);

/// How often such a wait asks whether to stop.
const POLL: Duration = Duration::from_millis(20);

/// A part of a launch is expected to take no longer. Apple's watchdog has ended work of under a second.
const MAX_PART: Duration = Duration::from_millis(100);

/// The least part has this many groups for each compute unit, which keeps it busy.
const MIN_PART_PER_UNIT: u64 = 8;

/// Groups may differ in their work, so a part is at most this many times the largest that has been timed. An integer
/// argument may bound a loop, so the timing starts again once one has grown by as much.
const MAX_GROWTH: u64 = 8;

/// The time that one kernel of a plan takes.
#[derive(Default)]
pub(crate) struct Estimate(Mutex<Cost>);

#[derive(Default)]
struct Cost {
    seconds_per_group: Option<f64>,
    /// The most groups that have been timed at once, and the sizes of the integer arguments when that began.
    timed_groups: u64,
    timed_arguments: Vec<u64>,
    /// Whether the batch lists it, and the most groups in one of those launches.
    is_queued: bool,
    queued_groups: u64,
}

impl Cost {
    /// How many groups the next part of a launch may have.
    fn part(&mut self, least: u64, scalars: &[Scalar]) -> u64 {
        let integers = scalars.iter().filter(|scalar| scalar.dtype().is_integer());
        let sizes = integers.map(|scalar| (scalar.to_int().unsigned_abs() as u64).max(MAX_GROWTH));
        let has_grown =
            sizes.clone().zip(&self.timed_arguments).any(|(size, timed)| size / MAX_GROWTH > *timed);
        if has_grown || self.timed_arguments.is_empty() {
            self.timed_arguments = sizes.collect();
        }
        if has_grown {
            (self.timed_groups, self.queued_groups) = (0, 0);
        }
        let in_time = self.seconds_per_group.map_or(0, |each| (MAX_PART.as_secs_f64() / each) as u64);
        in_time.min(self.timed_groups.saturating_mul(MAX_GROWTH)).max(least)
    }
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
    /// Gives `launch` each part of so many groups in turn.
    pub fn launch(
        &self,
        backend: &impl Backend,
        (kernel, scalars): (&Arc<Estimate>, &[Scalar]),
        groups: u64,
        launch: impl Fn(Range<u64>) -> Result<()>,
    ) -> Result<()> {
        let least = MIN_PART_PER_UNIT * u64::from(backend.device().capabilities.compute_units.max(1));
        let mut first = 0u64;
        loop {
            let most = if groups > least && backend.cuts_launches() {
                kernel.0.lock().part(least, scalars)
            } else {
                groups
            };
            let end = groups.min(first.saturating_add(most));
            self.admit(backend, kernel, end - first)?;
            launch(first..end)?;
            if end == groups {
                return Ok(());
            }
            self.finish(backend)?;
            check_interrupt()?;
            first = end;
        }
    }

    /// Notes a launch that is about to be queued, after waiting for the device if it is far behind.
    fn admit(&self, backend: &impl Backend, kernel: &Arc<Estimate>, groups: u64) -> Result<()> {
        if self.holds(MAX_QUEUED) {
            self.finish(backend)?;
        }
        let (mut batch, mut cost) = (self.0.lock(), kernel.0.lock());
        let per_group = *cost.seconds_per_group.get_or_insert(UNKNOWN.as_secs_f64() / groups as f64);
        batch.started.get_or_insert_with(Instant::now);
        batch.expected_seconds += per_group * groups as f64;
        cost.queued_groups = cost.queued_groups.max(groups);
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
            cost.timed_groups = cost.timed_groups.max(std::mem::take(&mut cost.queued_groups));
            cost.is_queued = false;
        }
    }
}
