//! Loads, stores and atomics: which pattern each has across the lanes.

use fusewire_ir::kernel::{Address, AtomicOp, Value};
use fusewire_ir::{DType, Op};

use super::kinds::Kind;
use super::vectorise::Vectoriser;
use super::{Access, Ids, Index, Node, Shape, Step};

impl Vectoriser<'_> {
    fn access(&mut self, at: &Address, index: Index, lanes: usize) -> Access {
        let base = self.b.node(Node::Base(at.memory), Shape { dtype: DType::I64, lanes: 1 });
        let dtype = Some(self.kernel.element_type(at.memory)).filter(|&dtype| dtype != DType::Bool);
        Access { base, index, offset: at.offset, shape: Shape { dtype: dtype.unwrap_or(DType::U8), lanes } }
    }

    /// Every lane's index must be in range. None has then wrapped, so the line holds in 64 bits too.
    fn strided(&mut self, at: &Address, lanes: usize) -> Access {
        let (first, stride) = self.line(at.index);
        let [first, stride] = [first, stride].map(|id| self.b.cast(id, DType::I64));
        self.access(at, Index::Strided { first, stride }, lanes)
    }

    fn each(&mut self, at: &Address) -> Access {
        let indices = self.vector(at.index);
        self.access(at, Index::Each { indices, mask: self.mask }, self.lanes)
    }

    /// Has `emit` make the access in the best way that the mask allows. `differs` is false if one lane can
    /// act for all.
    fn dispatch(&mut self, at: &Address, differs: bool, emit: impl Fn(&mut Self, Access) -> Ids) -> Ids {
        let kind = self.kinds.of(at.index);
        let access = match self.mask {
            _ if !differs => self.strided(at, 1),
            None if kind != Kind::Varying => self.strided(at, self.lanes),
            Some(mask) if kind == Kind::Linear => {
                let idle = self.b.apply(Op::Not, &[mask]);
                let partial = self.b.any(idle);
                return self.either(partial, |this, partial| {
                    let access = if partial { this.each(at) } else { this.strided(at, this.lanes) };
                    emit(this, access)
                });
            }
            _ => self.each(at),
        };
        emit(self, access)
    }

    pub(super) fn load(&mut self, results: &[Value], at: &Address) {
        let mut loaded = self.dispatch(at, self.differs(at.index), |this, at| {
            let results: Ids = results.iter().map(|_| this.b.result(at.shape)).collect();
            this.b.push(Step::Load { at, results: results.clone() });
            results
        });
        if self.kernel.element_type(at.memory) == DType::Bool {
            loaded.iter_mut().for_each(|id| *id = self.b.truth(*id));
        }
        self.set(results.iter().copied(), &loaded);
    }

    pub(super) fn store(&mut self, at: &Address, values: &[Value]) {
        let differs = values.iter().chain([&at.index]).any(|&value| self.differs(value));
        self.dispatch(at, differs, |this, at| {
            let stored = |&value: &Value| {
                let id = this.get(value);
                let id = this.b.cast(id, at.shape.dtype);
                this.b.splat(id, at.shape.lanes)
            };
            let values = values.iter().map(stored).collect();
            this.b.push(Step::Store { at, values });
            Ids::new()
        });
    }

    pub(super) fn atomic(&mut self, result: Value, op: AtomicOp, at: &Address, value: Value) {
        let at = if self.lanes == 1 { self.strided(at, 1) } else { self.each(at) };
        let expected = match op {
            AtomicOp::CompareExchange { expected } => Some(self.vector(expected)),
            _ => None,
        };
        let (value, old) = (self.vector(value), self.b.result(at.shape));
        self.b.push(Step::Atomic { at, op, value, expected, result: old });
        self.set([result], &[old]);
    }
}
