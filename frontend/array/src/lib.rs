//! Whole-array code, fused and compiled at run time for CPUs and GPUs.
//!
//! Operations on an [`Array`] only describe work. A [`Target`] optimises the description, compiles it and runs it.
//!
//! ```
//! use fusewire::prelude::*;
//!
//! fn blur(a: &Array<f32>) -> Array<f32> {
//!     (a.shift([0, -1], Edge::Clamp) + a + a.shift([0, 1], Edge::Clamp)) / 3.0
//! }
//!
//! let target = Target::named("cpu")?; // or "opencl", "wgpu", "auto"
//! let image = Array::from_vec(vec![0.0, 3.0, 6.0, 9.0, 9.0, 0.0], [2, 3])?;
//! let blurred = target.eval(&blur(&image))?; // one fused kernel
//! assert_eq!(blurred.to_vec()?, [1.0, 3.0, 5.0, 9.0, 6.0, 3.0]);
//! # fusewire::Result::<()>::Ok(())
//! ```

mod array;
mod arrays;
mod convert;
mod element;
pub mod fft;
#[doc(hidden)]
pub mod file;
mod function;
mod generic;
mod kernel;
mod lazy;
pub mod linalg;
mod module;
mod ops;
mod print;
mod random;
mod routine;
mod size;
mod target;
mod transform;

pub use array::{Array, DynArray};
pub use arrays::{Arrays, Operand};
pub use element::{Arithmetic, Bits, Dyn, Element, Float, Inexact, Integer, Kind, Literal, Number};
pub use function::{Argument, Function, Inputs};
/// The intermediate representations, for writing passes and targets.
pub use fusewire_ir as ir;
pub use fusewire_ir::passes::{Pass, Passes};
pub use fusewire_ir::{DType, Scalar};
/// The traits that a new target implements.
pub use fusewire_runtime as runtime;
pub use fusewire_runtime::{Device, Error, ErrorKind, Explanation, Result, Stats, Timing, interruptible};
#[cfg(feature = "wgpu")]
pub use fusewire_wgpu::wgpu;
pub use generic::{Numeric, Real};
pub use half::{bf16, f16};
pub use kernel::{Atomic, Extent, Memory, Output, Shared, WorkItem, parallel_for_each};
#[doc(hidden)]
pub use lazy::set_caller_finder;
pub use lazy::{NanTrap, trap_nans};
pub use module::Module;
pub use num_complex::Complex;
pub use ops::*;
pub use random::{Random, Words, philox};
#[doc(hidden)]
pub use routine::routine_names;
pub use size::{Axes, Size, Sizes};
pub use target::*;
#[doc(hidden)]
pub use transform::{Derivative, Direction, Lanes, Recording, over_batch, rules_used, with_rule};
pub use transform::{
    Pullback, custom_jvp, custom_vjp, grad, hessian, jacfwd, jacrev, jvp, stop_gradient, value_and_grad, vjp,
    vmap, vmap_along,
};

/// What most programs use.
pub mod prelude {
    pub use crate::ops::*;
    pub use crate::target::*;
    pub use crate::{Array, Extent, Function, Module, Random, Size, parallel_for_each, s};
    pub use crate::{
        custom_jvp, custom_vjp, grad, hessian, jacfwd, jacrev, jvp, stop_gradient, value_and_grad, vjp, vmap,
        vmap_along,
    };
}

#[cfg(doctest)]
#[doc = concat!(include_str!("../../../README.md"), include_str!("../../../docs/guide.md"))]
#[doc = include_str!("../../../docs/derivatives.md")]
#[doc = include_str!("../../../docs/fft.md")]
#[doc = include_str!("../../../docs/linear-algebra.md")]
#[doc = include_str!("../../../docs/modules.md")]
#[doc = include_str!("../../../docs/random.md")]
struct Manual;
