//! Splits arrays with a narrow last axis into an array for each position along it.
//!
//! Code on vectors, colours, a lattice's populations or an ocean's levels picks, assigns and sums along that axis. As
//! written, each such step has a shape of its own, so little of it fuses, and a few lanes do the work. Split, all the steps
//! are element-wise work over the rows, and a row's components stay in registers. A user that needs a whole array gets a
//! join of its components.

mod choose;
mod split;

use crate::Capabilities;
use crate::graph::Graph;
use crate::index::Assumptions;
use crate::passes::tidy;

/// The longest axis that is split. The code grows with it, and is compiled for one length.
pub(crate) const MAX_COMPONENTS: i64 = 32;

/// A component may have a narrow last axis too, as a row of a small matrix does.
const ROUNDS: usize = 2;

/// `None` if no array gains.
pub(crate) fn split_components(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    let mut latest: Option<Graph> = None;
    for round in 1..=ROUNDS {
        let current = latest.as_ref().unwrap_or(graph);
        if let Some(forms) = choose::forms(current, round == ROUNDS, capabilities, assumptions) {
            latest = Some(tidy(&split::split(current, &forms, assumptions)));
        }
    }
    latest
}
