//! Derivatives and batches: graphs made from graphs.
//!
//! A closure's work is [cut out](crate::lazy::Excerpt) of the history as a graph. A transformation sweeps over that
//! graph, and applies one rule to each node. Rules are array code, so what they make is an ordinary history again: it
//! fuses, is saved, runs on any target, and can be transformed once more.
//!
//! | Module | Job |
//! |---|---|
//! | `closures`, `functions`, `custom` | What users call |
//! | `code`, `idioms`, `flow` | A graph to sweep over, its patterns, and which of its values a derivative passes through |
//! | `forward`, `reverse`, `batch` | The three sweeps, each with its table of rules |
//! | `rules`, `invert`, `loops` | The rules of derivatives. A routine's are beside its definition |

mod batch;
mod closures;
mod code;
mod cotangent;
mod coverage;
mod custom;
mod derivative;
mod flow;
mod forward;
mod functions;
mod idioms;
mod invert;
mod loops;
mod reverse;
mod rules;
pub(crate) mod shapes;

pub(crate) use batch::Batch;
pub use batch::{Lanes, over_batch};
pub use closures::{Pullback, grad, hessian, jacfwd, jacrev, jvp, value_and_grad, vjp, vmap, vmap_along};
pub(crate) use code::{Step, unsupported};
pub use coverage::rules_used;
pub use custom::{Direction, custom_jvp, custom_vjp, stop_gradient, with_rule};
pub use derivative::{Derivative, Recording};
pub(crate) use forward::or_zeros;
pub(crate) use invert::read_inside;

use crate::DynArray;

/// A tangent or a cotangent, in a shape that broadcasts to its value's. `None` is zero.
pub(crate) type Change = Option<DynArray>;
