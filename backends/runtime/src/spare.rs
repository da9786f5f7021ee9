//! Decides which released buffers are kept for reuse, and for how long.
//!
//! A little memory is always kept. Past that, a buffer is kept only if there are signs of a loop: other arrays of its
//! size are alive, or that size was needed again soon after one was given back. Even then it goes once it lies unused.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

const ALWAYS_KEPT_BYTES: usize = 64 << 20;
const MAX_BUFFERS: usize = 256;

/// All the smaller buffers together are within what is always kept, so their use is not followed.
const LARGE: usize = ALWAYS_KEPT_BYTES / MAX_BUFFERS;

/// How long a buffer is kept unused, unless a slower loop has been seen.
const PATIENCE: Duration = Duration::from_secs(1);

/// A size that is needed again later than this is not taken for part of a loop.
const SLOWEST_LOOP: Duration = Duration::from_secs(5);

pub(crate) struct Spare<Buffer> {
    /// The most recently released comes last.
    buffers: VecDeque<Released<Buffer>>,
    bytes: usize,
    demands: HashMap<usize, Demand>,
}

struct Released<Buffer> {
    buffer: Buffer,
    capacity: usize,
    /// `None` for a small one.
    since: Option<Instant>,
}

/// What is known of the use of one large capacity.
#[derive(Default)]
struct Demand {
    live: usize,
    /// This is set once the capacity was needed soon after a buffer of it was given back.
    patience: Option<Duration>,
    /// The release of the last buffer that was given back.
    missed_since: Option<Instant>,
}

impl<Buffer> Spare<Buffer> {
    pub fn new() -> Spare<Buffer> {
        Spare { buffers: VecDeque::new(), bytes: 0, demands: HashMap::new() }
    }

    /// Whether it holds more than it may keep for good.
    pub fn has_excess(&self) -> bool {
        self.bytes > ALWAYS_KEPT_BYTES
    }

    pub fn take(&mut self, capacity: usize) -> Option<Buffer> {
        let position = self.buffers.iter().rposition(|released| released.capacity == capacity)?;
        self.bytes -= capacity;
        self.buffers.remove(position).map(|released| released.buffer)
    }

    /// Notes that an array has a buffer, which was taken from here or is new.
    pub fn note_use(&mut self, capacity: usize, now: impl FnOnce() -> Instant) {
        if capacity < LARGE {
            return;
        }
        let demand = self.demands.entry(capacity).or_default();
        demand.live += 1;
        if let Some(gap) = demand.missed_since.take().map(|since| now() - since)
            && gap < SLOWEST_LOOP
        {
            demand.patience = Some(PATIENCE.max(2 * gap));
        }
    }

    /// Takes a buffer that is no longer in use. In all it keeps at most as much as was ever live, which is `peak`.
    /// Tells whether it gave memory back.
    pub fn put(
        &mut self,
        buffer: Buffer,
        capacity: usize,
        peak: usize,
        now: impl FnOnce() -> Instant,
    ) -> bool {
        let demand = self.demands.get_mut(&capacity);
        let since = demand.is_some().then(now);
        let is_unwanted = demand.is_some_and(|demand| {
            demand.live -= 1;
            demand.live == 0 && demand.patience.is_none()
        });
        self.bytes += capacity;
        self.buffers.push_back(Released { buffer, capacity, since });
        let held = self.bytes;
        if is_unwanted {
            self.give_back(|released, _| released.capacity == capacity);
        }
        while self.bytes > peak.max(ALWAYS_KEPT_BYTES) || self.buffers.len() > MAX_BUFFERS {
            self.bytes -= self.buffers.pop_front().map_or(0, |released| released.capacity);
        }
        held - self.bytes >= LARGE
    }

    /// Gives back the excess that has lain unused, and tells whether there was any.
    pub fn expire(&mut self, now: Instant) -> bool {
        let held = self.bytes;
        self.give_back(|released, demand| {
            released.since.is_some_and(|since| now - since > demand.patience.unwrap_or(PATIENCE))
        });
        self.bytes < held
    }

    pub fn clear(&mut self) {
        self.buffers.clear();
        self.bytes = 0;
    }

    /// Drops the large buffers that are due, oldest first, until there is no excess.
    fn give_back(&mut self, is_due: impl Fn(&Released<Buffer>, &Demand) -> bool) {
        self.buffers.retain(|released| {
            let demand = self.demands.get_mut(&released.capacity);
            let Some(demand) = demand.filter(|it| self.bytes > ALWAYS_KEPT_BYTES && is_due(released, it))
            else {
                return true;
            };
            self.bytes -= released.capacity;
            demand.missed_since = released.since;
            demand.patience = demand.patience.map(|_| PATIENCE);
            false
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HUGE: usize = 800 << 20;

    /// A pool with a clock that the test sets.
    struct Trial {
        spare: Spare<()>,
        now: Instant,
        allocations: usize,
    }

    impl Trial {
        fn new() -> Trial {
            Trial { spare: Spare::new(), now: Instant::now(), allocations: 0 }
        }

        fn allocate(&mut self, capacity: usize) {
            self.allocations += usize::from(self.spare.take(capacity).is_none());
            self.spare.note_use(capacity, || self.now);
        }

        fn release(&mut self, capacity: usize) {
            self.spare.put((), capacity, usize::MAX, || self.now);
        }

        fn wait(&mut self, milliseconds: u64) {
            self.now += Duration::from_millis(milliseconds);
            self.spare.expire(self.now);
        }
    }

    #[test]
    fn a_large_buffer_that_was_used_once_goes_at_once_and_a_small_one_stays() {
        let mut trial = Trial::new();
        for capacity in [1 << 20, HUGE] {
            trial.allocate(capacity);
            trial.release(capacity);
        }
        assert_eq!(trial.spare.bytes, 1 << 20);
        trial.wait(60_000);
        assert_eq!(trial.spare.bytes, 1 << 20);
    }

    #[test]
    fn a_loop_of_any_pace_stops_allocating_and_its_memory_goes_after_it() {
        for pause in [0, 900, 4000] {
            let mut trial = Trial::new();
            for _ in 0..20 {
                trial.allocate(HUGE);
                trial.release(HUGE);
                trial.wait(pause);
            }
            assert_eq!((trial.allocations, trial.spare.bytes), (2, HUGE), "with pauses of {pause} ms");
            trial.wait(pause + 1001);
            assert_eq!(trial.spare.bytes, 0);
        }
    }

    #[test]
    fn steps_from_one_array_to_the_next_take_two_buffers() {
        let mut trial = Trial::new();
        trial.allocate(HUGE);
        for _ in 0..20 {
            trial.allocate(HUGE);
            trial.release(HUGE);
        }
        trial.release(HUGE);
        assert_eq!((trial.allocations, trial.spare.bytes), (2, 0));
    }
}
