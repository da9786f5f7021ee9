//! Chains that go a row at a time. A CPU keeps the row in its cache, and a GPU in the registers of a team or, if it is
//! too long for those, in its cache too.

mod cpu;
mod gpu;

use itertools::Itertools;

use crate::index::Expr;
use crate::schedule::Scheduler;
use crate::schedule::common::nest::{Layouts, Nest};
use crate::stage::{ArrayId, Group};
use crate::{Capabilities, Family};

/// A longer row would leave the cache before it is read again.
const MAX_REREAD_ROW: i64 = 1 << 17;

/// With fewer long rows, a CPU's threads are better used on parts of each.
const MANY_CPU_ROWS: i64 = 32;

/// The longest row of a chain that costs so much, and keeps so many bytes, for each element.
pub fn max_row(capabilities: &Capabilities, cost: i64, kept_bytes: usize) -> i64 {
    match capabilities.family {
        Family::Cpu => cpu::max_row(capabilities, kept_bytes),
        Family::Gpu => gpu::max_held_row(capabilities, cost),
    }
}

/// The least number and the greatest length of longer rows, for a chain that keeps nothing.
pub fn reread_rows(capabilities: &Capabilities) -> [i64; 2] {
    let many =
        if capabilities.family == Family::Cpu { MANY_CPU_ROWS } else { capabilities.compute_units.into() };
    [capabilities.grain(many), MAX_REREAD_ROW]
}

pub fn schedule(scheduler: &mut Scheduler, groups: Vec<Group>) {
    let is_read_later =
        |number: usize, array| groups[number + 1..].iter().flat_map(Group::reads).any(|read| read.0 == array);
    let kept = (0..groups.len())
        .flat_map(|number| groups[number].elements().filter(move |&array| is_read_later(number, array)));
    let (kept, domain) = (kept.collect_vec(), groups[0].domain().to_vec());
    let along = Expr::axis(domain.len() - 1);
    let layouts: Layouts = kept.iter().map(|&array| (array, along.clone())).collect();
    let cost = groups.iter().flat_map(Group::all_stages).map(|stage| i64::from(stage.cost)).sum();
    let nests =
        groups.into_iter().map(|group| Nest::with_layouts(group, &scheduler.arrays, &layouts)).collect_vec();
    // One row stands in for none.
    let rows = if domain.len() == 1 { vec![1.into()] } else { domain[..domain.len() - 1].to_vec() };
    let chain = Rows { nests, kept, cost, rows, length: domain[domain.len() - 1].clone() };
    if scheduler.on_cpu() { cpu::schedule(scheduler, &chain) } else { gpu::schedule(scheduler, &chain) }
}

struct Rows {
    nests: Vec<Nest>,
    /// The arrays whose elements a later nest reads.
    kept: Vec<ArrayId>,
    cost: i64,
    rows: Vec<Expr>,
    length: Expr,
}

impl Rows {
    fn position(&self, row: &[Expr], index: Expr) -> Vec<Expr> {
        row[..self.nests[0].domain.len() - 1].iter().cloned().chain([index]).collect()
    }
}
