//! Finds how each value of a kernel differs between the lanes of the loop that it stands in.

use fusewire_ir::Op;
use fusewire_ir::kernel::{Block, Inst, Kernel, Lanes, Loop, Memory, Source, Value, walk};
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The same in every active lane.
    Uniform,
    /// An integer that changes by a uniform stride from lane to lane, wrapping at its width.
    Linear,
    Varying,
}

pub struct Kinds<'a> {
    kernel: &'a Kernel,
    kinds: Vec<Kind>,
    /// The step from lane to lane: exact for a linear value, and the likeliest for a varying one.
    slopes: Vec<Option<i64>>,
    constants: Vec<Option<i64>>,
    used: Vec<bool>,
    /// The arrays that the kernel reads.
    read: FxHashSet<Memory>,
    lane_index: Option<Value>,
}

/// The values that an instruction takes from the ends of the blocks inside it.
pub fn yields(inst: &Inst) -> Vec<Value> {
    match inst {
        Inst::If { then, otherwise, .. } => [&then.yields[..], &otherwise.yields].concat(),
        Inst::Loop(repeat) => repeat.carried.iter().map(|variable| variable.next).collect(),
        Inst::Lanes(lanes) => lanes.folds.iter().map(|fold| fold.value).collect(),
        _ => Vec::new(),
    }
}

impl<'a> Kinds<'a> {
    pub fn new(kernel: &'a Kernel) -> Kinds<'a> {
        let count = kernel.types.len();
        let (mut used, mut constants, mut read) =
            (vec![false; count], vec![None; count], FxHashSet::default());
        walk(&kernel.body, &mut |inst| {
            match inst {
                Inst::Load { at, .. } | Inst::Atomic { at, .. } => _ = read.insert(at.memory),
                Inst::Define { result, source: Source::Constant(constant) }
                    if constant.dtype().is_integer() =>
                {
                    constants[result.index()] = Some(constant.to_int() as i64);
                }
                _ => {}
            }
            inst.operands().into_iter().chain(yields(inst)).for_each(|value| used[value.index()] = true);
        });
        let (kinds, slopes) = (vec![Kind::Uniform; count], vec![None; count]);
        let mut kinds = Kinds { kernel, kinds, slopes, constants, used, read, lane_index: None };
        kinds.block(&kernel.body);
        kinds
    }

    pub fn of(&self, value: Value) -> Kind {
        self.kinds[value.index()]
    }

    pub fn differs(&self, value: Value) -> bool {
        self.of(value) != Kind::Uniform
    }

    pub fn slope(&self, value: Value) -> Option<i64> {
        if self.differs(value) { self.slopes[value.index()] } else { Some(0) }
    }

    /// The iterations of a loop whose ends are constants.
    pub fn count(&self, lanes: &Lanes) -> Option<usize> {
        usize::try_from(self.constant(lanes.end)?.checked_sub(self.constant(lanes.start)?)?).ok()
    }

    pub fn is_consecutive(&self, index: Value) -> bool {
        self.of(index) == Kind::Linear && self.slope(index) == Some(1)
    }

    pub fn constant(&self, value: Value) -> Option<i64> {
        self.constants[value.index()]
    }

    pub fn is_read(&self, memory: Memory) -> bool {
        self.read.contains(&memory)
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.used[value.index()]
    }

    /// Whether lanes may leave the loop on different trips.
    pub fn diverges(&self, repeat: &Loop) -> bool {
        let exits = |inst: &Inst| matches!(inst, Inst::ExitUnless(condition) if self.differs(*condition));
        self.differs(repeat.start) || self.differs(repeat.end) || repeat.body.iter().any(exits)
    }

    fn vary_if(&mut self, value: Value, varies: bool) {
        if varies {
            self.kinds[value.index()] = Kind::Varying;
        }
    }

    fn block(&mut self, block: &Block) {
        for inst in block {
            match inst {
                Inst::Apply { result, op, args } => {
                    self.kinds[result.index()] = self.apply(*op, args);
                    self.slopes[result.index()] =
                        self.likely_slope(*op, args).filter(|_| self.kernel.type_of(*result).is_integer());
                }
                Inst::Load { results, at } => {
                    results.iter().for_each(|&result| self.vary_if(result, self.differs(at.index)));
                }
                Inst::Atomic { result, .. } => self.vary_if(*result, self.lane_index.is_some()),
                Inst::If { condition, then, otherwise, results } => {
                    self.block(&then.body);
                    self.block(&otherwise.body);
                    for (k, &result) in results.iter().enumerate() {
                        let sources = [*condition, then.yields[k], otherwise.yields[k]];
                        self.vary_if(result, sources.iter().any(|&source| self.differs(source)));
                    }
                }
                Inst::Loop(repeat) => self.repeat(repeat),
                Inst::Lanes(lanes) => {
                    self.lane_index = Some(lanes.index);
                    self.kinds[lanes.index.index()] = Kind::Linear;
                    self.slopes[lanes.index.index()] = Some(1);
                    self.block(&lanes.body);
                    self.lane_index = None;
                }
                Inst::Define { .. }
                | Inst::Store { .. }
                | Inst::Prefetch(_)
                | Inst::Barrier
                | Inst::ExitUnless(_) => {}
                other => unreachable!("the capabilities rule out {other:?}"),
            }
        }
    }

    fn repeat(&mut self, repeat: &Loop) {
        self.vary_if(repeat.index, self.differs(repeat.start));
        self.slopes[repeat.index.index()] = self.slope(repeat.start);
        for variable in &repeat.carried {
            self.vary_if(variable.current, self.differs(variable.initial));
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            self.block(&repeat.body);
            let diverges = self.diverges(repeat);
            for variable in &repeat.carried {
                let varies = self.differs(variable.next) || (diverges && self.is_used(variable.result));
                changed |= varies && !self.differs(variable.current);
                self.vary_if(variable.current, varies);
                self.vary_if(variable.result, self.differs(variable.current));
            }
        }
    }

    /// An index that is clamped, wrapped or mirrored follows its line nearly everywhere.
    fn likely_slope(&self, op: Op, args: &[Value]) -> Option<i64> {
        let (slope, constant) = (|k: usize| self.slope(args[k]), |k: usize| self.constant(args[k]));
        let steeper = |a: i64, b: i64| match (a, b) {
            (0, only) | (only, 0) => Some(only),
            _ => (a.unsigned_abs() == b.unsigned_abs()).then_some(a.max(b)),
        };
        match op {
            Op::Add => slope(0)?.checked_add(slope(1)?),
            Op::Sub => slope(0)?.checked_sub(slope(1)?),
            Op::Neg | Op::Not => slope(0)?.checked_neg(),
            Op::Mul if slope(0)? == 0 && slope(1)? == 0 => Some(0),
            Op::Mul => {
                constant(1).zip(slope(0)).or(constant(0).zip(slope(1))).and_then(|(a, b)| a.checked_mul(b))
            }
            Op::Shl => slope(0)?.checked_mul(1i64.checked_shl(constant(1)?.try_into().ok()?)?),
            Op::Min | Op::Max => steeper(slope(0)?, slope(1)?),
            Op::Select => steeper(slope(1)?, slope(2)?),
            Op::Div if !self.differs(args[1]) && constant(1).is_none() => slope(0).map(|_| 0),
            Op::Cast(_) | Op::Bitcast(_) => slope(0),
            _ => None,
        }
    }

    fn apply(&self, op: Op, args: &[Value]) -> Kind {
        let most = args.iter().map(|&arg| self.of(arg)).max().expect("there is an operand");
        let stays_linear = match op {
            Op::Add | Op::Sub | Op::Neg | Op::Not => true,
            Op::Mul => !self.differs(args[0]) || !self.differs(args[1]),
            Op::Shl => !self.differs(args[1]),
            // Widening breaks the line where the narrow value wraps, which the lane index never does.
            Op::Cast(to) | Op::Bitcast(to) => {
                let narrows = to.bytes() <= self.kernel.type_of(args[0]).bytes();
                to.is_integer() && (narrows || Some(args[0]) == self.lane_index)
            }
            _ => false,
        };
        if most == Kind::Linear && !stays_linear { Kind::Varying } else { most }
    }
}
