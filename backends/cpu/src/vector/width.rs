//! Chooses how many lanes a loop runs at once, from its types, its size and the registers that it needs.

use std::ops::Range;

use fusewire_ir::DType;
use fusewire_ir::kernel::{Address, Block, Inst, Kernel, Lanes, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::kinds::{Kind, Kinds, yields};
use super::{DENSE_STRIDE, Machine, Masking};

/// Interleaving stops where the body would pass this many instructions, since compile time follows them.
/// The emitter for machines with masks is the quicker.
const MOST_INSTRUCTIONS: usize = 600;
const MOST_INSTRUCTIONS_WITH_MASKS: usize = 1000;

/// Only a body of at most this many instructions gets a one-register loop between the main loop and the tail.
const SMALL_BODY: usize = 48;

/// What becomes of the iterations that do not fill the widest vector.
#[derive(Clone, Copy)]
pub enum Ends {
    /// Each narrower copy takes what it can, down to one of a single lane if anything is left.
    Narrowing,
    /// The last vector overlaps the one before. The narrower copies are for ranges that do not fill one.
    Overlapping,
    /// The last copy runs under a mask, which suits lanes of this type.
    Masked(DType),
}

pub struct Widths {
    /// The lanes of each copy of the loop, the widest first.
    pub lanes: Vec<usize>,
    pub ends: Ends,
    pub spare_registers: usize,
}

pub fn plan(kernel: &Kernel, kinds: &Kinds, lanes: &Lanes, machine: Machine) -> Widths {
    if lanes.rare || machine.register_bytes == 0 {
        return Widths { lanes: vec![1], ends: Ends::Narrowing, spare_registers: 0 };
    }
    let mut survey = Survey {
        kernel,
        kinds,
        lives: FxHashMap::default(),
        now: 0,
        rare_depth: 0,
        lone_accesses: 0,
        has_loop: false,
        diverges: false,
    };
    survey.block(&lanes.body);
    for fold in &lanes.folds {
        survey.read(fold.value);
        let bytes = survey.bytes(fold.value);
        survey.lives.insert(fold.result, Life { bytes, span: 0..survey.now });
    }
    let widest = survey.lives.values().map(|life| life.bytes).max().unwrap_or(4);
    let least = machine.register_bytes / widest;
    let pressure = |lanes| survey.pressure(lanes, machine);
    let most_instructions =
        if machine.masking == Masking::None { MOST_INSTRUCTIONS } else { MOST_INSTRUCTIONS_WITH_MASKS };
    // Hiding the latency of one chain is worth a few spills. A third and fourth chain are not.
    let fits = |&(copies, registers): &(usize, usize)| {
        copies * least <= 2 * machine.register_bytes
            && copies * (survey.now + survey.lone_accesses * least * 3) <= most_instructions
            && pressure(copies * least) <= registers
    };
    let choices = if machine.masking == Masking::None || survey.has_loop {
        [(4, machine.registers), (2, machine.registers * 3 / 2)]
    } else {
        // The wide emitter reads a spilled value as an operand, which costs little unless a loop carries it.
        [(4, machine.registers * 2), (2, machine.registers * 3)]
    };
    let most = least * choices.into_iter().find(fits).map_or(1, |(copies, _)| copies);
    let count = kinds.count(lanes).filter(|&count| count > 0);
    let most = count.map_or(most, |count| most.min(1 << count.ilog2()).max(least));
    let spare_registers = machine.registers.saturating_sub(pressure(most) + 3);
    if count.is_some_and(|count| count.is_multiple_of(most)) {
        return Widths { lanes: vec![most], ends: Ends::Narrowing, spare_registers };
    }
    if can_be_masked(kernel, kinds, lanes, machine.masking) {
        let dtype = [DType::I8, DType::I16, DType::I32, DType::I64][widest.ilog2() as usize];
        // A loop that lanes leave on their own trips has a mask anyway, and is slow with fewer vectors in flight.
        let lanes = if survey.diverges && most <= i8::MAX as usize { vec![most] } else { vec![most, least] };
        return Widths { lanes, ends: Ends::Masked(dtype), spare_registers };
    }
    let small = survey.now <= SMALL_BODY;
    // Keeping repeated iterations out of a fold takes a mask, which a small body would notice.
    let overlaps = is_repeatable(lanes) && (lanes.folds.is_empty() || !small);
    let longest_tail = if overlaps { machine.register_bytes } else { least };
    let middle = (most > longest_tail && small).then_some(least);
    Widths {
        lanes: [most].into_iter().chain(middle).chain([1]).collect(),
        ends: if overlaps { Ends::Overlapping } else { Ends::Narrowing },
        spare_registers,
    }
}

/// Whether a mask leaves each access one instruction for each register.
fn can_be_masked(kernel: &Kernel, kinds: &Kinds, lanes: &Lanes, masking: Masking) -> bool {
    let consecutive =
        |at: &Address| kinds.is_consecutive(at.index) && masking.covers(kernel.element_type(at.memory));
    let gathered = |at: &Address| kernel.element_type(at.memory).bytes() >= kernel.index_type.bytes();
    let mut cheap = masking != Masking::None;
    walk(&lanes.body, &mut |inst| match inst {
        Inst::Load { at, results } if kinds.differs(at.index) => {
            cheap &= results.len() == 1 && (consecutive(at) || gathered(at));
        }
        Inst::Store { at, values } => cheap &= values.len() == 1 && consecutive(at),
        Inst::Atomic { .. } => cheap = false,
        _ => {}
    });
    cheap
}

/// Whether an iteration that runs twice leaves memory as it did the first time.
pub fn is_repeatable(lanes: &Lanes) -> bool {
    let (mut read, mut written, mut atomic) = (FxHashSet::default(), FxHashSet::default(), false);
    walk(&lanes.body, &mut |inst| match inst {
        Inst::Load { at, .. } => _ = read.insert(at.memory),
        Inst::Store { at, .. } => _ = written.insert(at.memory),
        Inst::Atomic { .. } => atomic = true,
        _ => {}
    });
    !atomic && read.is_disjoint(&written)
}

/// When a varying value holds registers, and the size of one of its lanes.
struct Life {
    bytes: usize,
    span: Range<usize>,
}

struct Survey<'a> {
    kernel: &'a Kernel,
    kinds: &'a Kinds<'a>,
    lives: FxHashMap<Value, Life>,
    /// The instructions so far.
    now: usize,
    /// The enclosing varying branches. They mostly guard slow paths, which should not narrow the fast one.
    rare_depth: usize,
    /// The accesses that take code for each lane.
    lone_accesses: usize,
    /// Whether there is a loop outside those branches, and whether lanes leave one on different trips.
    has_loop: bool,
    diverges: bool,
}

impl Survey<'_> {
    fn bytes(&self, value: Value) -> usize {
        self.lives.get(&value).map_or(self.kernel.type_of(value).bytes(), |life| life.bytes)
    }

    fn define(&mut self, value: Value, bytes: usize) {
        if self.kinds.of(value) == Kind::Varying && self.rare_depth == 0 {
            self.lives.insert(value, Life { bytes, span: self.now..self.now + 1 });
        }
    }

    fn read(&mut self, value: Value) {
        self.lives.entry(value).and_modify(|life| life.span.end = self.now.max(life.span.end));
    }

    fn block(&mut self, block: &Block) {
        for inst in block {
            let operands = inst.operands();
            self.now += 1;
            operands.iter().for_each(|&operand| self.read(operand));
            self.inside(inst);
            if let Inst::Load { at, .. } | Inst::Store { at, .. } | Inst::Atomic { at, .. } = inst {
                let dense =
                    self.kinds.slope(at.index).is_some_and(|slope| slope.unsigned_abs() <= DENSE_STRIDE);
                self.lone_accesses += usize::from(!dense);
            }
            for result in inst.results() {
                // A mask is as wide as what was compared.
                let is_mask =
                    matches!(inst, Inst::Apply { .. }) && self.kernel.type_of(result) == DType::Bool;
                self.define(result, self.bytes(if is_mask { operands[0] } else { result }));
            }
            if let Inst::Store { values, .. } = inst {
                // A stored value needs a vector even if it is uniform or linear.
                let life = Life { bytes: self.bytes(values[0]), span: 0..0 };
                self.lives.entry(values[0]).or_insert(life);
            }
        }
    }

    fn inside(&mut self, inst: &Inst) {
        let start = self.now;
        let rare = usize::from(matches!(inst, Inst::If { condition, .. } if self.kinds.differs(*condition)));
        if let Inst::Loop(repeat) = inst {
            self.has_loop |= self.rare_depth == 0;
            self.diverges |= self.rare_depth == 0 && self.kinds.diverges(repeat);
            for value in repeat.carried.iter().map(|variable| variable.current).chain([repeat.index]) {
                self.define(value, self.bytes(value));
            }
        }
        self.rare_depth += rare;
        inst.blocks().into_iter().for_each(|block| self.block(block));
        self.rare_depth -= rare;
        yields(inst).into_iter().for_each(|value| self.read(value));
        if let Inst::Loop(_) = inst {
            let enters = |life: &&mut Life| life.span.start < start && life.span.end > start;
            self.lives.values_mut().filter(enters).for_each(|life| life.span.end = self.now);
        }
    }

    /// The most registers that are live at once.
    fn pressure(&self, lanes: usize, machine: Machine) -> usize {
        let mut changes = vec![0isize; self.now + 2];
        for life in self.lives.values() {
            let registers = (life.bytes * lanes).div_ceil(machine.register_bytes) as isize;
            changes[life.span.start] += registers;
            changes[life.span.end] -= registers;
        }
        let running = changes.iter().scan(0, |live, change| {
            *live += change;
            Some(*live)
        });
        running.max().unwrap_or(0) as usize
    }
}
