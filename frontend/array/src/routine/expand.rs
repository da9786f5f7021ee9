//! Makes a graph one that any evaluator can run: with no calls, halves or complex numbers.

use std::sync::{Arc, LazyLock};

use fusewire_ir::graph::{Callee, Graph, Operation, Type};
use fusewire_ir::{Capabilities, Definition, erase_rules, erase_types, expand_calls, settle_marks};
use fusewire_runtime::cache::{Cache, ENTRY_WEIGHT, MAX_CACHE_WEIGHT};
use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::Itertools;

use super::{Site, named};
use crate::arrays::nodes;
use crate::lazy::{Scope, Source, Symbols, capture_function, without_caller};
use crate::{Array, DynArray};

/// A table weighs as much as one node for this many bytes, so a cache keeps at most 256 MiB of them.
const BYTES_PER_NODE: usize = 1 << 10;

type Shared<Key, Value> = LazyLock<Cache<Key, Arc<Value>>>;

/// A callee, the types of its operands and of its results, and the device.
type Purpose = (Callee, [Vec<Type>; 2], Capabilities);

static EXPANSIONS: Shared<(Graph, Vec<u64>, Capabilities), Expansion> =
    LazyLock::new(|| Cache::new(MAX_CACHE_WEIGHT));
static DEFINITIONS: Shared<Purpose, Definition<Source>> = LazyLock::new(|| Cache::new(MAX_CACHE_WEIGHT));

pub(crate) fn clear_expansions() {
    EXPANSIONS.clear();
    DEFINITIONS.clear();
}

/// A plain graph, with sizes of its own.
pub(crate) struct Expansion {
    pub graph: Graph,
    pub sizes: Vec<u64>,
    /// How many of the old graph's arrays it takes before its tables.
    pub inputs: usize,
    pub tables: Vec<Arc<Source>>,
}

impl Expansion {
    pub fn is_needed(graph: &Graph) -> bool {
        let mut is_needed = false;
        graph.for_each_node(&mut |node| {
            is_needed |= node.types.iter().any(|ty| !ty.dtype.is_plain())
                || match &node.operation {
                    Operation::Kernel { statements, .. } => {
                        let shared = statements.shared.iter().map(|(dtype, _)| dtype);
                        shared.chain(&statements.registers).any(|dtype| !dtype.is_plain())
                    }
                    other => matches!(other, Operation::Call(_)),
                };
        });
        is_needed
    }

    pub fn of(graph: &Graph, sizes: &[u64], capabilities: &Capabilities) -> Result<Arc<Expansion>> {
        let key = (graph.clone(), sizes.to_vec(), capabilities.clone());
        if let Some(known) = EXPANSIONS.get(&key) {
            return Ok(known);
        }
        let expansion = Arc::new(Expansion::new(graph, sizes, capabilities)?);
        EXPANSIONS.insert(key, expansion.clone(), weight(&expansion.graph, &expansion.tables));
        Ok(expansion)
    }

    /// Unlike one from the cache, it has the lines of this very graph.
    pub fn new(graph: &Graph, sizes: &[u64], capabilities: &Capabilities) -> Result<Expansion> {
        let mut sized = graph.clone();
        sized.substitute_sizes(|symbol| (sizes[symbol as usize] as i64).into());
        sized.verify()?;
        let slots = sized.nodes().filter_map(|(_, node)| match node.operation {
            Operation::Input(slot) => Some(slot as usize + 1),
            _ => None,
        });
        let inputs = slots.max().unwrap_or(0);
        let Definition { graph, tables } = without_calls(&sized, inputs, capabilities)?;
        let mut graph = erase_types(&settle_marks(&graph, capabilities.reproducible))?;
        let sizes = graph.generalise();
        Ok(Expansion { graph, sizes, inputs, tables: tables.into_iter().map(|(table, _)| table).collect() })
    }
}

fn weight<'a>(graph: &Graph, tables: impl IntoIterator<Item = &'a Arc<Source>>) -> usize {
    let mut weight =
        ENTRY_WEIGHT + tables.into_iter().map(|table| table.data.size() / BYTES_PER_NODE).sum::<usize>();
    graph.for_each_node(&mut |node| {
        // A library's plan may hold tables as long as an axis.
        let longest = node.shape().iter().map(|extent| extent.constant_term() as usize).max().unwrap_or(0);
        weight +=
            1 + if let Operation::Library(_) = node.operation { longest * 16 / BYTES_PER_NODE } else { 0 };
    });
    weight
}

fn without_calls(graph: &Graph, inputs: usize, capabilities: &Capabilities) -> Result<Definition<Source>> {
    expand_calls(graph, inputs, &mut |callee, operands, results| {
        let key = (callee.clone(), [operands, results].map(<[Type]>::to_vec), capabilities.clone());
        if let Some(known) = DEFINITIONS.get(&key) {
            return Ok(known);
        }
        let site = Site { options: &callee.options, results, capabilities };
        let definition = Arc::new(without_caller(|| define(&callee.name, &site, operands))?);
        let tables = definition.tables.iter().map(|(table, _)| table);
        DEFINITIONS.insert(key, definition.clone(), weight(&definition.graph, tables));
        Ok(definition)
    })
}

fn define(name: &str, site: &Site, operands: &[Type]) -> Result<Definition<Source>> {
    let invalid = |rule: String| Error::new(ErrorKind::Invalid, rule);
    let routine = named(name)?;
    let mut scope = Scope::new();
    let stand_ins: Vec<DynArray> = operands
        .iter()
        .map(|ty| Array::from_node(Ok(scope.argument(ty.clone(), &Symbols::default()))))
        .collect();
    let results = nodes(&(routine.define)(site, &stand_ins)?)?;
    let given = || results.iter().map(|result| &result.ty);
    if !given().eq(site.results) {
        let [given, wanted] = [given().join(", "), site.results.iter().join(", ")];
        return Err(invalid(format!("the routine {name:?} gives ({given}), not ({wanted})")));
    }
    let inputs = (0..operands.len() as u32).map(Operation::Input).collect();
    let (function, captured) = capture_function(&results, scope, inputs, &[])?;
    assert!(function.counts.is_empty(), "a size in the routine {name:?} depends on the data");

    let plain = erase_rules(&function.graph);
    let mut definition = without_calls(
        plain.as_ref().unwrap_or(&function.graph),
        operands.len() + captured.arrays.len(),
        site.capabilities,
    )?;
    let inputs = function.graph.nodes().filter_map(|(_, node)| match node.operation {
        Operation::Input(slot) if slot as usize >= operands.len() => Some(node.types[0].clone()),
        _ => None,
    });
    definition.tables.splice(..0, captured.arrays.into_iter().zip(inputs));
    Ok(definition)
}
