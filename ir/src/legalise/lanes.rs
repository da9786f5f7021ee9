//! Turns loops over lanes into plain loops, for machines whose work-items have no vectors.

use crate::kernel::{Block, Carried, Inst, Kernel, Lanes, Loop, Source, Value};
use crate::{DType, Scalar};

/// Gives a kernel with no `Lanes`. Each fold becomes a carried variable.
pub fn serialise_lanes(kernel: &Kernel) -> Kernel {
    let mut kernel = kernel.clone();
    let mut serialiser = Serialiser { types: &mut kernel.types, identities: Vec::new() };
    serialiser.block(&mut kernel.body);
    kernel.body.splice(0..0, serialiser.identities);
    kernel
}

struct Serialiser<'a> {
    types: &'a mut Vec<DType>,
    identities: Block,
}

impl Serialiser<'_> {
    fn value(&mut self, dtype: DType) -> Value {
        self.types.push(dtype);
        Value(self.types.len() as u32 - 1)
    }

    fn constant(&mut self, constant: Scalar) -> Value {
        let result = self.value(constant.dtype());
        self.identities.push(Inst::Define { result, source: Source::Constant(constant) });
        result
    }

    fn block(&mut self, block: &mut Block) {
        for inst in block {
            match inst {
                Inst::If { then, otherwise, .. } => {
                    self.block(&mut then.body);
                    self.block(&mut otherwise.body);
                }
                Inst::Loop(repeat) => self.block(&mut repeat.body),
                Inst::Lanes(lanes) => *inst = Inst::Loop(self.lanes(lanes)),
                _ => {}
            }
        }
    }

    fn lanes(&mut self, lanes: &mut Lanes) -> Loop {
        let mut body = std::mem::take(&mut lanes.body);
        let carried = lanes.folds.iter().map(|fold| {
            let dtype = self.types[fold.value.index()];
            let initial = self.constant(fold.op.identity(dtype).expect("a verified fold has an identity"));
            let (current, next) = (self.value(dtype), self.value(dtype));
            body.push(Inst::Apply { result: next, op: fold.op, args: [current, fold.value][..].into() });
            Carried { initial, current, next, result: fold.result }
        });
        let carried = carried.collect();
        Loop { index: lanes.index, start: lanes.start, end: lanes.end, step: 1, carried, body }
    }
}
