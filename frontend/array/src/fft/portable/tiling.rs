//! How many lines a tile takes, and how its work-items share them.

use fusewire_ir::{Capabilities, DType, Family};

use super::factors;

/// A GPU moves memory in sectors, so a tile of a strided axis is at least this wide. Whole cache lines are better.
const SECTOR_BYTES: usize = 32;
const CACHE_LINE_BYTES: usize = 128;

/// The banks of shared memory together. A gap after so many bytes puts the elements of a stride in different banks.
const BANKS_BYTES: usize = 128;

/// A driver may keep a little shared memory for itself.
const RESERVED_BYTES: usize = 64;

/// The elements of a tile, where the length leaves a choice. The least is for work that would not fill the device.
const TILE_ELEMENTS: [usize; 2] = [512, 2048];

/// The radices and the lengths of the passes decide the bits, so a reproducible transform has these on every device.
const REPRODUCIBLE_RADIX: usize = 4;
const REPRODUCIBLE_LINE: usize = 512;

/// What a device allows, for one precision.
pub struct Limits {
    /// The elements that a work-item holds in registers, and so the largest radix but for primes.
    per_item: usize,
    max_items: usize,
    shared_bytes: usize,
    part_bytes: usize,
    compute_units: usize,
    reproducible: bool,
}

impl Limits {
    pub fn new(capabilities: &Capabilities, part: DType) -> Limits {
        // A GPU's group has 64 Ki registers of 4 bytes, and a work-item needs about four for each part that it holds.
        let (per_item, max_items, compute_units) = match capabilities.family {
            // A CPU keeps those registers in its shared memory too.
            Family::Cpu => (4, 512, 1),
            Family::Gpu => (
                // Emulated butterflies are long to compile.
                if capabilities.emulated.includes(part) { 4 } else { 16 },
                (2048 / part.bytes()).min(capabilities.max_group_size as usize),
                capabilities.compute_units,
            ),
        };
        Limits {
            per_item: if capabilities.reproducible { REPRODUCIBLE_RADIX } else { per_item },
            max_items,
            shared_bytes: capabilities.max_shared_bytes.saturating_sub(RESERVED_BYTES),
            part_bytes: part.bytes(),
            compute_units: compute_units as usize,
            reproducible: capabilities.reproducible,
        }
    }

    /// The parts between two gaps of the shared array.
    fn period(&self) -> usize {
        (BANKS_BYTES / self.part_bytes).max(self.per_item)
    }

    /// The most elements in a tile that takes one of so many shares of the shared memory.
    fn capacity(&self, shares: usize) -> usize {
        let (room, period) = (self.shared_bytes / (shares * self.part_bytes), self.period());
        (room * period / (period + 1)).min(self.max_items * self.per_item)
    }

    fn elements_in(&self, bytes: usize) -> usize {
        bytes / (2 * self.part_bytes)
    }

    /// The longest line that one tile can take, if so many lines are neighbours in memory.
    pub fn longest(&self, neighbours: usize) -> usize {
        if self.reproducible {
            return REPRODUCIBLE_LINE;
        }
        self.capacity(1) / neighbours.min(self.elements_in(SECTOR_BYTES))
    }
}

pub struct Tiling {
    pub len: usize,
    /// One for each stage.
    pub radices: Vec<usize>,
    /// A tile takes a box of lines, with these sides.
    pub sides: [usize; 3],
    pub items: usize,
    /// The shared array has a gap after so many elements.
    pub period: usize,
}

impl Tiling {
    /// For lines of a smooth length, which are numbered by three indices. The last two count neighbours in memory.
    pub fn new(len: usize, counts: [usize; 3], limits: &Limits) -> Tiling {
        let [outer, groups, inner] = counts;
        let mut lines = lines_in_tile(len, counts, limits);
        let mut take = |count: usize| {
            let side = lines.min(count);
            lines /= side;
            side
        };
        // A power of two keeps the number of distinct kernels low.
        let [inner, groups, outer] = [take(inner), take(groups), take(outer.next_power_of_two())];
        let (radices, elements) = (factors::balanced(len, limits.per_item), outer * groups * inner * len);
        let butterflies = elements / radices[0];
        let rounds = (limits.per_item / radices[0]).max(butterflies.div_ceil(limits.max_items));
        let (sides, period) = ([outer, groups, inner], limits.period());
        Tiling { len, radices, sides, items: butterflies.div_ceil(rounds), period }
    }

    pub fn lines(&self) -> usize {
        self.sides.iter().product()
    }
}

fn lines_in_tile(len: usize, counts: [usize; 3], limits: &Limits) -> usize {
    let [small, usual] = TILE_ELEMENTS;
    let share = counts.iter().product::<usize>() * len / (4 * limits.compute_units.max(1));
    let width = |bytes: usize| (counts[1] * counts[2]).min(limits.elements_in(bytes));
    let wanted =
        (share.clamp(small, usual) / len).max(if share >= usual { width(CACHE_LINE_BYTES) } else { 1 });
    let comfortable = 1 << wanted.min(limits.capacity(2) / len).max(1).ilog2();
    width(SECTOR_BYTES).min(limits.capacity(1) / len).max(comfortable)
}
