//! Compiled loops of one operation on real numbers, for those that `loops` lacks. Calling one takes nanoseconds.

use std::sync::Mutex;

use fusewire::ir::Op;
use fusewire::ir::kernel::{Address, Builder, Kernel};
use fusewire::{DType, Result, Scalar};
use fusewire_cpu::Direct;

use super::{Elements, Packed};

/// Interpreting so many elements of a simple operation is as quick, and needs no compile.
const FEW: usize = 8;

pub fn is_worthwhile(op: Op, dtype: DType, count: usize) -> bool {
    dtype.is_plain() && (count > FEW || matches!(op, Op::Maths(_)))
}

/// Its buffers are the result and then the operands, and its one scalar is their length.
fn kernel(op: Op, dtype: DType, arity: usize) -> Kernel {
    let mut b = Builder::new(DType::I32, 1);
    let result = b.buffer(op.returns(dtype), true);
    let operands: Vec<_> = (0..arity).map(|_| b.buffer(dtype, false)).collect();
    let range = (b.int(DType::I32, 0), b.argument(DType::I32));
    b.for_each_lane(range, |b, lane| {
        let elements: Vec<_> = operands.iter().map(|&operand| b.load(Address::new(operand, lane))).collect();
        let value = b.apply(op, &elements);
        b.store(Address::new(result, lane), &[value]);
    });
    b.finish()
}

fn find(op: Op, dtype: DType, arity: usize) -> Result<&'static Direct> {
    // It is locked only under the GIL, so a fork never finds it held.
    static KNOWN: Mutex<Vec<(Op, DType, &Direct)>> = Mutex::new(Vec::new());
    let mut known = KNOWN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    if let Some(&(.., code)) = known.iter().find(|known| (known.0, known.1) == (op, dtype)) {
        return Ok(code);
    }
    let code = Box::leak(Box::new(Direct::new(&kernel(op, dtype, arity))?));
    known.push((op, dtype, code));
    Ok(code)
}

/// As [`loops::map`](super::loops::map), for a small shape.
pub fn map(op: Op, operands: &[Elements], shape: &[usize]) -> Result<Packed> {
    let (dtype, mut spares) = (operands[0].dtype, [None, None]);
    let result = Packed::new(op.returns(dtype), shape)?;
    let (len, address) =
        (result.layout.count(), |elements: Elements| elements.start().expose_provenance() as u64);
    assert!(len <= super::SMALL);
    let mut arguments = [address(result.elements()), 0, 0, 0];
    for ((&operand, spare), argument) in operands.iter().zip(&mut spares).zip(&mut arguments[1..]) {
        assert!(operand.dtype == dtype);
        let is_ready = operand.count() == len && operand.bytes().is_some();
        *argument =
            address(if is_ready { operand } else { spare.insert(operand.spread(dtype, shape)?).elements() });
    }
    arguments[operands.len() + 1] = len as u64;
    // SAFETY: each buffer has `len` packed elements of its type, and the result is new.
    unsafe { find(op, dtype, operands.len())?.call(&arguments[..operands.len() + 2]) };
    Ok(result)
}

/// As [`Op::evaluate`], which takes microseconds for a maths function.
#[inline]
pub fn evaluate(op: Op, operands: &[Scalar]) -> Scalar {
    let dtype = operands[0].dtype();
    let Some(code) = is_worthwhile(op, dtype, 1).then(|| find(op, dtype, operands.len()).ok()).flatten()
    else {
        return op.evaluate(operands);
    };
    let (result, words) =
        (Packed::scalar(Scalar::zero(dtype)), [0, operands.len() - 1].map(|n| Packed::scalar(operands[n])));
    let mut arguments =
        [&result, &words[0], &words[1], &result].map(|word| word.memory.start().expose_provenance() as u64);
    arguments[operands.len() + 1] = 1;
    // SAFETY: each buffer has one element of the type, which is also that of a maths function's result.
    unsafe { code.call(&arguments[..operands.len() + 2]) };
    result.elements().first()
}
