use std::borrow::Cow;
use std::fmt::Display;

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::expand::{
    combine_by_levels, drop_proved_checks, erase_rules, expand_float_products, expand_sorted_scatters,
    has_marks, join_trips, merge_alike_pieces, pack_masks, plan_updates, prepare_orders, reduce_by_rows,
    reduce_to_columns, split_components, tabulate_bytes, unroll_short_products, unroll_short_reductions,
    use_half_units, write_pieces_in_place,
};
use crate::graph::{Graph, Operation};
use crate::index::Assumptions;
use crate::kernel::Kernel;
use crate::legalise::{FloatFlaws, make_floats_exact};
use crate::passes::Passes;
use crate::program::Program;
use crate::schedule::{ROOM, schedule};
use crate::stage::Stages;
use crate::{Capabilities, DType, Family};

/// Fuses and schedules a verified graph, for sizes like these. `observe` sees each step's title and text.
pub fn lower(
    graph: &Graph,
    passes: &Passes,
    capabilities: &Capabilities,
    sizes: &[u64],
    mut observe: impl FnMut(&str, &dyn Display),
) -> Result<Program> {
    let index_type = graph.check_sizes(sizes)?;
    let mut has_calls = false;
    graph.for_each_node(&mut |node| has_calls |= matches!(node.operation, Operation::Call(_)));
    if has_calls {
        return Err(Error::Unsupported("a `call` must be expanded first, as a `Target` does".into()));
    }
    if erase_rules(graph).is_some() {
        return Err(Error::Unsupported(
            "rules for derivatives must be erased first, as a `Target` does".into(),
        ));
    }
    if has_marks(graph) {
        return Err(Error::Unsupported("marks must be settled first, as a `Target` does".into()));
    }
    let assumptions = Assumptions::new(sizes);
    let prepared = capabilities
        .reproducible
        .then(|| prepare_orders(graph, capabilities.family, &assumptions))
        .transpose()?;
    if let Some(prepared) = prepared.as_ref().filter(|&prepared| prepared != graph) {
        prepared.verify()?;
        observe("after preparing orders", prepared);
    }
    let graph = prepared.as_ref().unwrap_or(graph);
    let expanded = expand_float_products(graph, capabilities);
    if let Some(expanded) = &expanded {
        expanded.verify()?;
        observe("after expanding float products", expanded);
    }
    let mut lowering = Lowering {
        fuse: passes.fuses(),
        capabilities,
        assumptions: &assumptions,
        index_type,
        observe: &mut observe,
    };
    let mut program = lowering.program(expanded.as_ref().unwrap_or(graph), "")?;
    program.guards = assumptions.into_guards();
    program.verify()?;
    if capabilities.flaws != FloatFlaws::default() {
        program.map_kernels(&|kernel| make_floats_exact(kernel, capabilities));
    }
    if passes.keeps_subnormals() && capabilities.rounding.flushes_subnormals {
        program.map_kernels(&|kernel| Kernel { keeps_subnormals: true, ..kernel.clone() });
    }
    observe("program", &program);
    Ok(program)
}

/// What the lowering of a graph shares with that of the loops inside it.
pub(crate) struct Lowering<'a> {
    pub fuse: bool,
    pub capabilities: &'a Capabilities,
    pub assumptions: &'a Assumptions,
    pub index_type: DType,
    pub observe: &'a mut dyn FnMut(&str, &dyn Display),
}

impl Lowering<'_> {
    /// `place` ends each title that is observed.
    pub fn program(&mut self, graph: &Graph, place: &str) -> Result<Program> {
        let mut graph = Cow::Borrowed(graph);
        for (title, rewrite) in rewrites(self.capabilities, self.fuse) {
            if let Some(rewritten) = rewrite(&graph, self.capabilities, self.assumptions) {
                rewritten.verify()?;
                (self.observe)(&format!("after {title}{place}"), &rewritten);
                graph = Cow::Owned(rewritten);
            }
        }
        let stages = Stages::new(&graph, self.fuse, self.capabilities, ROOM, self.assumptions);
        stages.verify()?;
        (self.observe)(&format!("{}{place}", if self.fuse { "after fuse" } else { "stages" }), &stages);
        let refusals: &dyn Display =
            if stages.refusals.is_empty() { &"none" } else { &stages.refusals.iter().format("\n") };
        (self.observe)(&format!("refused fusions{place}"), refusals);
        schedule(stages, self, place)
    }
}

type Rewrite = fn(&Graph, &Capabilities, &Assumptions) -> Option<Graph>;

/// The rewrites that know the sizes and the device, in order.
fn rewrites(
    capabilities: &Capabilities,
    fuse: bool,
) -> impl Iterator<Item = (&'static str, Rewrite)> + use<> {
    let rewrites: [(&str, Rewrite, bool); 15] = [
        ("dropping proved checks", drop_proved_checks, fuse),
        ("joining trips", join_fusing_trips, fuse),
        ("packing masks", pack_masks, fuse),
        ("expanding scatters", expand_sorted_scatters, capabilities.family == Family::Gpu),
        ("combining by levels", combine_by_levels, true),
        ("tabulating functions of bytes", tabulate_bytes, fuse),
        ("using the units for halves", use_half_units, capabilities.has_half_units),
        ("unrolling short products", unroll_short_products, fuse),
        ("splitting components", split_components, fuse),
        ("unrolling short reductions", unroll_short_reductions, fuse),
        ("merging alike pieces", merge_alike_pieces, fuse),
        ("reducing to columns", reduce_to_columns, fuse && capabilities.subgroup_size > 1),
        ("reducing by rows", reduce_by_rows, fuse),
        ("planning updates", plan_updates, true),
        ("writing pieces in place", write_pieces_in_place, fuse),
    ];
    rewrites.into_iter().filter_map(|(title, rewrite, applies)| applies.then_some((title, rewrite)))
}

/// Joins a loop's trips if fusion, tried on them, makes one light kernel.
fn join_fusing_trips(graph: &Graph, capabilities: &Capabilities, assumptions: &Assumptions) -> Option<Graph> {
    join_trips(graph, capabilities, assumptions, |body| {
        let mut body = body.clone();
        // The first output only says to go on.
        body.outputs.remove(0);
        let body = rewrites(capabilities, true)
            .fold(body, |body, (_, rewrite)| rewrite(&body, capabilities, assumptions).unwrap_or(body));
        Stages::new(&body, true, capabilities, ROOM, assumptions).is_one_light_pass()
    })
}

impl Capabilities {
    /// Checks that the device has every element type in a graph.
    pub fn check_types(&self, graph: &Graph) -> Result<()> {
        let mut missing: Option<DType> = None;
        graph.for_each_node(&mut |node| {
            let shared = match &node.operation {
                Operation::Kernel { statements, .. } => &statements.shared[..],
                _ => &[],
            };
            let mut used = node.types.iter().map(|ty| ty.dtype).chain(shared.iter().map(|(dtype, _)| *dtype));
            missing = missing.or(used.find(|dtype| !self.types.contains(dtype)));
        });
        missing.map_or(Ok(()), |dtype| {
            Err(Error::Unsupported(format!(
                "the device has no {dtype}; it has {}",
                self.types.iter().format(", ")
            )))
        })
    }
}
