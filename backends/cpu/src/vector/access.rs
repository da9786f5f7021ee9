//! Loads, stores and atomics: which pattern each has across the lanes.

use fusewire_ir::kernel::{Address, AtomicOp, Memory, Value};
use fusewire_ir::{DType, Op, Scalar};

use super::kinds::Kind;
use super::vectorise::Vectoriser;
use super::{Access, DENSE_STRIDE, Id, Ids, Index, Masking, Node, Shape, VectorStep};

impl Vectoriser<'_> {
    pub(super) fn base(&mut self, memory: Memory) -> Id {
        self.b.node(Node::Base(memory), Shape { dtype: DType::I64, lanes: 1 })
    }

    fn access(&mut self, at: &Address, index: Index, lanes: usize) -> Access {
        let dtype = Some(self.kernel.element_type(at.memory)).filter(|&dtype| dtype != DType::Bool);
        let streams = match at.memory {
            Memory::Buffer(slot) if !self.kinds.is_read(at.memory) => Some(slot),
            _ => None,
        };
        let shape = Shape { dtype: dtype.unwrap_or(DType::U8), lanes };
        Access { base: self.base(at.memory), index, offset: at.offset, shape, streams }
    }

    /// Every lane's index must be in range, or next to one that is. None has then wrapped, so the line holds in
    /// 64 bits too.
    fn along(&mut self, at: &Address, line: (Id, Id), lanes: usize, mask: Option<Id>) -> Access {
        let [first, stride] = [line.0, line.1].map(|id| self.b.cast(id, DType::I64));
        self.access(at, Index::Strided { first, stride, mask }, lanes)
    }

    /// What a loop does not change goes into the base, so that accesses of one stride share an index.
    fn strided(&mut self, at: &Address, lanes: usize, mask: Option<Id>) -> Access {
        let ((mut first, stride), origin) =
            (self.line(at.index), self.origins.get(&at.index).filter(|_| lanes > 1));
        let fixed = if let Some((&origin, (index, start))) = origin.zip(self.range_start) {
            let ids = [origin, stride, start, self.line(index).0];
            let [origin, stride, start, index] = ids.map(|id| self.b.cast(id, DType::I64));
            let skipped = self.b.apply(Op::Mul, &[start, stride]);
            first = self.b.apply(Op::Mul, &[index, stride]);
            self.b.apply(Op::Sub, &[origin, skipped])
        } else if let Some([rest, counter]) = self.b.counted(first).filter(|_| at.offset <= 0 && lanes == 1) {
            // Such a sum cannot wrap and still come out as an index, which is not negative.
            first = counter;
            self.b.cast(rest, DType::I64)
        } else {
            return self.along(at, (first, stride), lanes, mask);
        };
        let mut access = self.along(at, (first, stride), lanes, mask);
        let bytes = self.b.apply_int(Op::Mul, fixed, access.shape.dtype.bytes() as i128);
        access.base = self.b.apply(Op::Add, &[access.base, bytes]);
        access
    }

    fn each(&mut self, at: &Address) -> Access {
        let indices = self.vector(at.index);
        self.access(at, Index::Each { indices, mask: self.mask }, self.lanes)
    }

    /// Has `emit` access `count` elements for each lane, in the best way that the mask allows. `differs` is false
    /// if one lane can act for all.
    fn dispatch(
        &mut self,
        at: &Address,
        count: usize,
        differs: bool,
        is_load: bool,
        emit: impl Fn(&mut Self, Access) -> Ids,
    ) -> Ids {
        let (kind, slope) = (self.kinds.of(at.index), self.kinds.slope(at.index));
        let maskable = count == 1
            && slope == Some(1)
            && self.machine.masking.covers(self.kernel.element_type(at.memory));
        let access = match (self.mask, kind) {
            _ if !differs => self.strided(at, 1, None),
            (None, Kind::Uniform | Kind::Linear) => self.strided(at, self.lanes, None),
            // AMD's processors take some twenty cycles over such a store, even if every lane is on.
            (Some(mask), Kind::Linear)
                if maskable && !is_load && self.machine.masking == Masking::WideLanes =>
            {
                let idle = self.b.apply(Op::Not, &[mask]);
                let any = self.b.any(idle);
                return self.either(any, true, |this, any| {
                    let access = this.strided(at, this.lanes, any.then_some(mask));
                    emit(this, access)
                });
            }
            (Some(mask), Kind::Linear) if maskable => self.strided(at, self.lanes, Some(mask)),
            (Some(mask), Kind::Linear) => {
                let idle = self.b.apply(Op::Not, &[mask]);
                return self.each_if_any(at, idle, |this| this.strided(at, this.lanes, None), emit);
            }
            (mask, Kind::Varying)
                if let Some(slope) = slope.filter(|it| (1..=DENSE_STRIDE).contains(&it.unsigned_abs())) =>
            {
                // The indices mostly lie on a line, which is far cheaper to check than to gather by.
                let indices = self.vector(at.index);
                let shape = self.b.shape(indices);
                let slope = Scalar::from_int(shape.dtype, slope.into());
                let first = self.b.node(Node::Slice(indices, 0), Shape { lanes: 1, ..shape });
                let (steps, stride) = (self.b.node(Node::Ramp(slope), shape), self.b.constant(slope, 1));
                let line = self.b.apply(Op::Add, &[first, steps]);
                let mut astray = self.b.apply(Op::Ne, &[indices, line]);
                if let Some(mask) = mask {
                    let idle = self.b.apply(Op::Not, &[mask]);
                    astray = if maskable {
                        self.b.apply(Op::And, &[mask, astray])
                    } else {
                        self.b.apply(Op::Or, &[idle, astray])
                    };
                }
                let along =
                    |this: &mut Self| this.along(at, (first, stride), this.lanes, mask.filter(|_| maskable));
                if mask.is_some() || !is_load {
                    return self.each_if_any(at, astray, along, emit);
                }
                let any = self.b.any(astray);
                return self.either(any, true, |this, any| {
                    if !any {
                        let access = along(this);
                        return emit(this, access);
                    }
                    // Far past an end, as in the other parts of a concatenation, a clamp gives all lanes one index.
                    let still = this.b.int(Shape { lanes: 1, ..shape }, 0);
                    let others = this.b.apply(Op::Ne, &[indices, first]);
                    this.each_if_any(
                        at,
                        others,
                        |this| this.along(at, (first, still), this.lanes, None),
                        &emit,
                    )
                });
            }
            _ => self.each(at),
        };
        emit(self, access)
    }

    /// Accesses lane by lane if any of them is an exception, and otherwise in the `usual` way.
    fn each_if_any(
        &mut self,
        at: &Address,
        exceptions: Id,
        usual: impl Fn(&mut Self) -> Access,
        emit: impl Fn(&mut Self, Access) -> Ids,
    ) -> Ids {
        let any = self.b.any(exceptions);
        self.either(any, true, |this, any| {
            let access = if any { this.each(at) } else { usual(this) };
            emit(this, access)
        })
    }

    pub(super) fn load(&mut self, results: &[Value], at: &Address) {
        self.fetch_along_slant(at, results.len());
        let mut loaded = self.dispatch(at, results.len(), self.differs(at.index), true, |this, at| {
            let results: Ids = results.iter().map(|_| this.b.result(at.shape)).collect();
            this.b.push(VectorStep::Load { at, results: results.clone() });
            results
        });
        if self.kernel.element_type(at.memory) == DType::Bool {
            loaded.iter_mut().for_each(|id| *id = self.b.truth(*id));
        }
        self.set(results.iter().copied(), &loaded);
    }

    pub(super) fn store(&mut self, at: &Address, values: &[Value]) {
        let differs = values.iter().chain([&at.index]).any(|&value| self.differs(value));
        self.dispatch(at, values.len(), differs, false, |this, at| {
            let stored = |&value: &Value| {
                let id = this.get(value);
                let id = this.b.cast(id, at.shape.dtype);
                this.b.splat(id, at.shape.lanes)
            };
            let values = values.iter().map(stored).collect();
            this.b.push(VectorStep::Store { at, values });
            Ids::new()
        });
    }

    pub(super) fn atomic(&mut self, result: Value, op: AtomicOp, at: &Address, value: Value) {
        let at = if self.lanes == 1 { self.strided(at, 1, None) } else { self.each(at) };
        let expected = match op {
            AtomicOp::CompareExchange { expected } => Some(self.vector(expected)),
            _ => None,
        };
        let (value, old) = (self.vector(value), self.b.result(at.shape));
        self.b.push(VectorStep::Atomic { at, op, value, expected, result: old });
        self.set([result], &[old]);
    }
}
