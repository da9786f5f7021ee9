//! The array operations. They are library code over the graph's few operations, and no back end knows them.

mod arithmetic;
mod assign;
mod branch;
mod combine;
mod complex;
mod elementwise;
mod floats;
mod gather;
mod index;
mod loops;
mod operators;
mod products;
mod rearrange;
mod reduce;
mod repeat;
mod scatter;
mod search;
mod sets;
mod sort;
mod update;
mod vectors;
mod view;

pub use arithmetic::select;
pub use branch::branch;
pub use combine::{map, reduce, reduce_commutative, scan};
pub use complex::complex;
pub use elementwise::cond;
pub use gather::Edge;
pub use index::{NewAxis, Selector};
pub use loops::{for_each, while_each};
pub use rearrange::{concatenate, stack};
pub use repeat::{repeat, repeat_while};
pub use scatter::histogram;
pub use sets::{Unique, UniqueIndexed};
pub use sort::sort_by_key;
pub use vectors::{for_each_in, while_each_in};
