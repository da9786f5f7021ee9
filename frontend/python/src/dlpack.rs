//! NumPy does the work of DLPack, but does not know `bfloat16`. So such a tensor passes through it as `uint16`.
//! Nor does NumPy know that the array which it is given is a copy.

use std::ffi::{CStr, c_void};

use pyo3::ffi;
use pyo3::prelude::*;

const UNSIGNED: u8 = 1;
const BFLOAT: u8 = 4;

/// `DLPACK_FLAG_BITMASK_IS_COPIED`.
const IS_COPIED: u64 = 1 << 1;

/// The start of a `DLTensor`, which is also that of a `DLManagedTensor`.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
}

/// The start of a `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    major_version: u32,
    minor_version: u32,
    context: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Tensor,
}

/// What an object points to, if it is a capsule of that name.
fn contents(capsule: &Bound<PyAny>, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the object is alive, and the pointer is asked for only if it is such a capsule.
    unsafe {
        (ffi::PyCapsule_IsValid(capsule.as_ptr(), name.as_ptr()) != 0)
            .then(|| ffi::PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr()))
    }
}

/// What an unused capsule points to, if it is of the major version that is known here.
fn versioned(capsule: &Bound<PyAny>) -> Option<*mut Versioned> {
    let pointer = contents(capsule, c"dltensor_versioned")?;
    // SAFETY: the capsule's name says what it points to, and every version of that starts with its number.
    (unsafe { *pointer.cast::<u32>() } == 1).then_some(pointer.cast())
}

/// Tells whoever takes an unused capsule that its elements are theirs alone. One without a version has no flags.
#[pyfunction]
pub fn mark_dlpack_copied(capsule: &Bound<PyAny>) {
    if let Some(versioned) = versioned(capsule) {
        // SAFETY: the capsule's holder owns what it points to.
        unsafe { (*versioned).flags |= IS_COPIED };
    }
}

/// Makes an unused capsule of `uint16` one of `bfloat16`, or the other way round. Tells whether it was of that type.
#[pyfunction]
pub fn relabel_dlpack(capsule: &Bound<PyAny>, to_bfloat: bool) -> bool {
    let (old, new) = if to_bfloat { (UNSIGNED, BFLOAT) } else { (BFLOAT, UNSIGNED) };
    // SAFETY: the capsule's name says what it points to, and its holder owns that.
    let tensor = unsafe {
        match (contents(capsule, c"dltensor"), versioned(capsule)) {
            (Some(tensor), _) => &mut *tensor.cast::<Tensor>(),
            (_, Some(versioned)) => &mut (*versioned).tensor,
            _ => return false,
        }
    };
    let was_old = (tensor.code, tensor.bits) == (old, 16);
    if was_old {
        tensor.code = new;
    }
    was_old
}
