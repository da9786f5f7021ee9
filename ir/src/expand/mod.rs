//! Rewrites what a device cannot do, or cannot do well, in terms of other graph operations.

mod alike;
mod calls;
mod checks;
mod columns;
mod components;
mod half_units;
mod masks;
mod pieces;
mod product;
mod rules;
mod scatter;
mod short;
mod siblings;
mod tables;
mod trips;
mod types;
mod update;

pub(crate) use alike::merge_alike_pieces;
pub use calls::{Definition, expand_calls};
pub(crate) use checks::drop_proved_checks;
pub(crate) use columns::reduce_to_columns;
pub(crate) use components::{MAX_COMPONENTS, split_components};
pub(crate) use half_units::use_half_units;
pub(crate) use masks::pack_masks;
pub(crate) use pieces::write_pieces_in_place;
pub use product::expand_float_products;
pub use rules::erase_rules;
pub(crate) use scatter::expand_sorted_scatters;
pub(crate) use short::unroll_short_reductions;
pub(crate) use siblings::reduce_by_rows;
pub(crate) use tables::tabulate_bytes;
pub(crate) use trips::join_trips;
pub(crate) use types::evaluate_erased;
pub use types::{erase_parameters, erase_types};
pub use update::expand_updates;
pub(crate) use update::{known_start, plan_updates};
