//! Element-wise loops, for the commonest operations and types.

use fusewire::ir::Op;
use fusewire::{Complex, DType, Result, Scalar, bf16, f16};

use super::memory::{load, store, width};
use super::{Elements, Line, Packed, compiled, vectorised, walk};
use crate::layout::count;

/// # Safety
/// The line must be of the loop's types. Its result must be writable, and be an operand or lie apart from each.
pub type Loop = unsafe fn(&Line);

/// # Safety
/// As for a [`Loop`].
#[inline(always)]
unsafe fn map1<T: Copy, U>(line: &Line, f: impl Fn(T) -> U) {
    let (out, a, len) = (line.starts[0].cast::<U>(), line.starts[1].cast::<T>(), line.len);
    // SAFETY: each array has `len` elements at its stride.
    unsafe {
        match line.strides {
            [1, 1, ..] => (0..len).for_each(|i| *out.add(i) = f(*a.add(i))),
            [1, 0, ..] => {
                let a = *a;
                (0..len).for_each(|i| *out.add(i) = f(a));
            }
            [s, t, ..] => (0..len as isize).for_each(|i| *out.offset(i * s) = f(*a.offset(i * t))),
        }
    }
}

/// # Safety
/// As for a [`Loop`].
#[inline(always)]
unsafe fn map2<T: Copy, U>(line: &Line, f: impl Fn(T, T) -> U) {
    let (out, a, b) = (line.starts[0].cast::<U>(), line.starts[1].cast::<T>(), line.starts[2].cast::<T>());
    // The vectoriser falls back on single elements if the result may overlap an operand, unless it is that operand.
    let in_place = size_of::<T>() == size_of::<U>() && out.addr() == a.addr();
    macro_rules! each {
        ($i:ident => $a:expr, $b:expr) => {
            for $i in 0..line.len {
                *out.add($i) = f($a, $b);
            }
        };
    }
    // SAFETY: each array has `len` elements at its stride.
    unsafe {
        let (first_a, first_b) = (*a, *b);
        match line.strides {
            [1, 1, 1, _] if in_place => each!(i => *out.cast::<T>().add(i), *b.add(i)),
            [1, 1, 0, _] if in_place => each!(i => *out.cast::<T>().add(i), first_b),
            [1, 1, 1, _] => each!(i => *a.add(i), *b.add(i)),
            [1, 1, 0, _] => each!(i => *a.add(i), first_b),
            [1, 0, 1, _] => each!(i => first_a, *b.add(i)),
            [s, t, u, _] => {
                for i in 0..line.len as isize {
                    *out.offset(i * s) = f(*a.offset(i * t), *b.offset(i * u));
                }
            }
        }
    }
}

/// # Safety
/// As for a [`Loop`].
#[inline(always)]
unsafe fn choose<T: Copy>(line: &Line) {
    let (out, mask) = (line.starts[0].cast::<T>(), line.starts[1]);
    let (a, b) = (line.starts[2].cast::<T>(), line.starts[3].cast::<T>());
    let each = |[s, t, u, v]: [isize; 4]| {
        for i in 0..line.len as isize {
            // SAFETY: each array has `len` elements at its stride.
            unsafe {
                let holds = *mask.offset(i * t) != 0;
                *out.offset(i * s) =
                    std::hint::select_unpredictable(holds, *a.offset(i * u), *b.offset(i * v));
            }
        }
    };
    match line.strides {
        [1, 1, 1, 1] => each([1, 1, 1, 1]),
        [1, 1, 1, 0] => each([1, 1, 1, 0]),
        [1, 1, 0, 1] => each([1, 1, 0, 1]),
        strides => each(strides),
    }
}

/// A number with the arithmetic of docs/semantics.md, in which integers wrap.
pub(super) trait Arithmetic: Copy + Default {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

/// A real number. NaN propagates, and -0 is below +0.
pub(super) trait Number: Arithmetic + PartialOrd {
    fn lesser(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($trait:ident for $($type:ty),+: |$a:ident, $b:ident| $($name:ident = $body:expr;)+) => {
        numbers!(@each $trait [$($type),+] {$(#[inline(always)] fn $name(self, $b: Self) -> Self { let $a = self; $body })+});
    };
    (@each $trait:ident [$($type:ty),+] $methods:tt) => { $(impl $trait for $type $methods)+ };
}
numbers!(Arithmetic for u8, i32, i64: |a, b|
    plus = a.wrapping_add(b);
    times = a.wrapping_mul(b);
);
numbers!(Arithmetic for f32, f64, Complex<f32>, Complex<f64>: |a, b|
    plus = a + b;
    times = a * b;
);
numbers!(Number for u8, i32, i64: |a, b|
    lesser = a.min(b);
    greater = a.max(b);
);
// Two selections agree unless the operands are zeros or one is NaN, and then their bits are merged.
numbers!(Number for f32, f64: |a, b|
    lesser = Self::from_bits(if a < b { a } else { b }.to_bits() | if b < a { b } else { a }.to_bits());
    greater = -(-a).lesser(-b);
);

macro_rules! unary {
    ($type:ty, |$a:ident| $body:expr) => {
        vectorised!(|line: &Line| map1(line, |$a: $type| $body))
    };
}

macro_rules! binary {
    ($type:ty, |$a:ident, $b:ident| $body:expr) => {
        vectorised!(|line: &Line| map2(line, |$a: $type, $b: $type| $body))
    };
}

macro_rules! of_numbers {
    ($op:ident, $type:ty, $($others:tt)+) => {
        match $op {
            Op::Add => binary!($type, |a, b| a.plus(b)),
            Op::Mul => binary!($type, |a, b| a.times(b)),
            Op::Min => binary!($type, |a, b| a.lesser(b)),
            Op::Max => binary!($type, |a, b| a.greater(b)),
            Op::Eq => binary!($type, |a, b| a == b),
            Op::Ne => binary!($type, |a, b| a != b),
            Op::Lt => binary!($type, |a, b| a < b),
            Op::Le => binary!($type, |a, b| a <= b),
            $($others)+
            _ => return None,
        }
    };
}

macro_rules! of_floats {
    ($op:ident, $type:ty) => {
        of_numbers!($op, $type,
            Op::Sub => binary!($type, |a, b| a - b),
            Op::Div => binary!($type, |a, b| a / b),
            Op::Neg => unary!($type, |a| -a),
            Op::Abs => unary!($type, |a| a.abs()),
            Op::Sqrt => unary!($type, |a| a.sqrt()),
            Op::Floor => unary!($type, |a| a.floor()),
        )
    };
}

macro_rules! of_integers {
    ($op:ident, $type:ty) => {
        of_numbers!($op, $type,
            Op::Sub => binary!($type, |a, b| a.wrapping_sub(b)),
            Op::And => binary!($type, |a, b| a & b),
            Op::Or => binary!($type, |a, b| a | b),
            Op::Xor => binary!($type, |a, b| a ^ b),
        )
    };
}

macro_rules! of_complex {
    ($op:ident, $type:ty) => {
        match $op {
            Op::Add => binary!($type, |a, b| a + b),
            Op::Sub => binary!($type, |a, b| a - b),
            Op::Mul => binary!($type, |a, b| a * b),
            Op::Eq => binary!($type, |a, b| a == b),
            Op::Ne => binary!($type, |a, b| a != b),
            Op::Neg => unary!($type, |a| -a),
            _ => return None,
        }
    };
}

/// The loop for an operation on operands of a type, if there is one.
#[inline]
pub fn find(op: Op, dtype: DType) -> Option<Loop> {
    Some(match dtype {
        DType::F64 => of_floats!(op, f64),
        DType::F32 => of_floats!(op, f32),
        DType::C128 => of_complex!(op, Complex<f64>),
        DType::C64 => of_complex!(op, Complex<f32>),
        DType::I64 => of_integers!(op, i64),
        DType::I32 => of_integers!(op, i32),
        DType::Bool if op == Op::Not => unary!(u8, |a| a ^ 1),
        DType::U8 | DType::Bool => of_integers!(op, u8),
        _ => return None,
    })
}

/// Applies an operation to one or two operands of one type, which broadcast to the shape.
pub fn map(op: Op, operands: &[Elements], shape: &[usize]) -> Result<Packed> {
    let (a, b, dtype) = (operands[0], operands[operands.len() - 1], operands[0].dtype);
    assert!(b.dtype == dtype);
    let found = find(op, dtype);
    if found.is_none() && compiled::is_worthwhile(op, dtype, count(shape.iter().copied())) {
        return compiled::map(op, operands, shape);
    }
    let result = Packed::new(op.returns(dtype), shape)?;
    let arrays = [result.elements(), a, b];
    match found {
        // SAFETY: the types are the loop's, and the result is new.
        Some(run) => walk(&arrays, &mut |line| unsafe { run(line) }),
        // SAFETY: as above.
        None => unsafe { one_by_one(arrays, |pair| op.evaluate(&pair[..operands.len()])) },
    }
    Ok(result)
}

/// # Safety
/// As for a [`Loop`], and the function must give the result's type.
unsafe fn one_by_one(arrays: [Elements; 3], function: impl Fn([Scalar; 2]) -> Scalar) {
    walk(&arrays, &mut |line| {
        for i in 0..line.len as isize {
            let at = |n: usize| {
                line.starts[n].wrapping_offset(i * line.strides[n] * width(arrays[n].dtype) as isize)
            };
            // SAFETY: each array has `len` elements at its stride.
            unsafe { store(at(0), function([1, 2].map(|n| load(at(n), arrays[n].dtype)))) }
        }
    });
}

macro_rules! by_width {
    ($dtype:expr, $type:ident => $result:expr) => {
        match width($dtype) {
            1 => by_width!(@with u8, $type => $result),
            2 => by_width!(@with u16, $type => $result),
            4 => by_width!(@with u32, $type => $result),
            8 => by_width!(@with u64, $type => $result),
            _ => by_width!(@with [u64; 2], $type => $result),
        }
    };
    (@with $word:ty, $type:ident => $result:expr) => {{
        type $type = $word;
        $result
    }};
}
pub(super) use by_width;

/// `a` where the mask is true, and elsewhere `b`, which has the same type.
pub fn select(mask: Elements, a: Elements, b: Elements, shape: &[usize]) -> Result<Packed> {
    assert!(mask.dtype == DType::Bool && a.dtype == b.dtype);
    let result = Packed::new(a.dtype, shape)?;
    let run = by_width!(a.dtype, Word => vectorised!(|line: &Line| choose::<Word>(line)));
    // SAFETY: the types are the loop's, and the result is new.
    walk(&[result.elements(), mask, a, b], &mut |line| unsafe { run(line) });
    Ok(result)
}

/// The conjugates of complex elements, which have this shape.
pub fn conjugate(source: Elements, shape: &[usize]) -> Result<Packed> {
    let run = match source.dtype {
        DType::C64 => unary!(Complex<f32>, |a| a.conj()),
        DType::C128 => unary!(Complex<f64>, |a| a.conj()),
        other => unreachable!("{other} is not complex"),
    };
    let result = Packed::new(source.dtype, shape)?;
    // SAFETY: the types are the loop's, and the result is new.
    walk(&[result.elements(), source], &mut |line| unsafe { run(line) });
    Ok(result)
}

fn conversion(from: DType, to: DType) -> Option<Loop> {
    macro_rules! from {
        ($type:ty) => {
            match to {
                DType::F64 => unary!($type, |a| a as f64),
                DType::F32 => unary!($type, |a| a as f32),
                DType::I64 => unary!($type, |a| a as i64),
                DType::I32 => unary!($type, |a| a as i32),
                DType::U8 => unary!($type, |a| a as u8),
                DType::C128 => unary!($type, |a| Complex::from(a as f64)),
                DType::C64 => unary!($type, |a| Complex::from(a as f32)),
                DType::Bool => unary!($type, |a| a != <$type>::default()),
                _ => return None,
            }
        };
    }
    Some(match from {
        _ if from == to || (from.is_integer() && to.is_integer() && width(from) == width(to)) => {
            by_width!(from, Word => unary!(Word, |a| a))
        }
        DType::F16 if to == DType::F32 => unary!(f16, |a| a.to_f32()),
        DType::BF16 if to == DType::F32 => unary!(bf16, |a| a.to_f32()),
        DType::F32 if to == DType::F16 => unary!(f32, |a| f16::from_f32(a)),
        DType::F32 if to == DType::BF16 => unary!(f32, |a| bf16::from_f32(a)),
        DType::C64 if to == DType::C128 => {
            unary!(Complex<f32>, |a| Complex::<f64>::new(a.re.into(), a.im.into()))
        }
        DType::C128 if to == DType::C64 => unary!(Complex<f64>, |a| Complex::new(a.re as f32, a.im as f32)),
        DType::C64 if to == DType::Bool => unary!(Complex<f32>, |a| a != Complex::ZERO),
        DType::C128 if to == DType::Bool => unary!(Complex<f64>, |a| a != Complex::ZERO),
        DType::F16 | DType::BF16 if to == DType::Bool => unary!(u16, |bits| bits << 1 != 0),
        DType::F16 if to == DType::F64 => unary!(f16, |a| a.to_f64()),
        DType::BF16 if to == DType::F64 => unary!(bf16, |a| a.to_f64()),
        DType::F64 => from!(f64),
        DType::F32 => from!(f32),
        DType::I64 => from!(i64),
        DType::I32 => from!(i32),
        DType::U8 | DType::Bool => from!(u8),
        _ => return None,
    })
}

/// Broadcasts and casts.
///
/// # Safety
/// The target must be writable, and lie apart from the source.
pub unsafe fn copy(target: Elements, source: Elements) {
    match conversion(source.dtype, target.dtype) {
        // SAFETY: the types are the loop's, and the caller promises the rest.
        Some(run) => walk(&[target, source], &mut |line| unsafe { run(line) }),
        // SAFETY: as above.
        None => unsafe { one_by_one([target, source, source], |[a, _]| a.cast(target.dtype)) },
    }
}

/// Sets every element to a value of their type.
///
/// # Safety
/// The target must be writable.
#[inline]
pub unsafe fn fill(target: Elements, value: Scalar) {
    assert!(target.dtype == value.dtype());
    // SAFETY: an array of rank 0 has one element, and a new scalar lies apart from any other.
    unsafe {
        if target.axes.is_empty() {
            store(target.start(), value)
        } else {
            copy(target, Packed::scalar(value).elements())
        }
    }
}
