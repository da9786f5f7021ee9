//! A module as MessagePack. The IR verifies each graph as it is read, and this verifies what joins them.

use std::sync::Arc;

use bytemuck::pod_collect_to_vec;
use fusewire_ir::DType;
use fusewire_ir::graph::{Graph, Operation, Type};
use fusewire_ir::index::Var;
use fusewire_runtime::{Error, ErrorKind, HostData, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Module;
use crate::Function;
use crate::function::{Examples, Parameter, Traced};
use crate::lazy::{Program, Source};

/// How deeply arrays may be nested, which bounds the reader's stack. A call in an index takes five levels.
const MAX_DEPTH: usize = 400;

#[derive(Serialize, Deserialize)]
struct Contents {
    entries: Vec<Entry>,
    /// The captured arrays' elements, little-endian.
    arrays: Vec<(DType, ByteBuf)>,
    binaries: Vec<(String, ByteBuf)>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    name: String,
    parameters: Vec<Parameter>,
    examples: Examples,
    /// Places in [`Contents::arrays`], since several entries may capture one array.
    captured: Vec<usize>,
    program: Program,
}

pub(super) fn encode(module: &Module) -> Result<Vec<u8>> {
    let (mut entries, mut sources) = (Vec::new(), IndexMap::new());
    for (name, function) in module.entries() {
        let Traced { parameters, examples, program, captured, .. } = function.traced();
        let first = function.traced().array_parameters();
        let dtypes = input_types(&program.graph);
        let captured = captured
            .iter()
            .zip(first..)
            .map(|(source, slot)| sources.insert_full(Arc::as_ptr(source), (dtypes[&slot], source)).0);
        entries.push(Entry {
            name: name.into(),
            parameters: parameters.clone(),
            examples: examples.clone(),
            captured: captured.collect(),
            program: program.clone(),
        });
    }
    let arrays = sources
        .into_values()
        .map(|(dtype, source)| Ok((dtype, swap_if_big_endian(dtype, source.data.to_vec()?).into())));
    let binaries = module.binaries.clone().into_iter().collect();
    rmp_serde::to_vec(&Contents { entries, arrays: arrays.collect::<Result<_>>()?, binaries })
        .map_err(|error| Error::new(ErrorKind::Unsupported, format!("the module cannot be saved: {error}")))
}

fn input_types(graph: &Graph) -> IndexMap<usize, DType> {
    let inputs = graph.nodes().filter_map(|(_, node)| match node.operation {
        Operation::Input(slot) => Some((slot as usize, node.dtype())),
        _ => None,
    });
    inputs.collect()
}

pub(super) fn decode(bytes: &[u8]) -> Result<Module, String> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(MAX_DEPTH);
    let contents = Contents::deserialize(&mut reader).map_err(|error| error.to_string())?;
    let arrays: Vec<_> =
        contents.arrays.into_iter().map(|(dtype, bytes)| array(dtype, bytes)).try_collect()?;
    let mut module = Module { binaries: contents.binaries.into_iter().collect(), ..Module::new() };
    for entry in contents.entries {
        let name = entry.name.clone();
        let function = entry.into_function(&arrays).map_err(|why| format!("in the entry {name:?}, {why}"))?;
        module.insert(&name, function).map_err(|error| error.to_string())?;
    }
    Ok(module)
}

fn array(dtype: DType, bytes: ByteBuf) -> Result<(DType, Arc<Source>), String> {
    let valid = bytes.len().is_multiple_of(dtype.bytes())
        && (dtype != DType::Bool || bytes.iter().all(|&byte| byte <= 1));
    ensure(valid, "a captured array does not hold elements of its type")?;
    let bytes = swap_if_big_endian(dtype, bytes.into_vec());
    let aligned = match dtype.bytes() {
        1 => HostData::new(bytes),
        2 => HostData::new::<u16>(pod_collect_to_vec(&bytes)),
        4 => HostData::new::<u32>(pod_collect_to_vec(&bytes)),
        _ => HostData::new::<u64>(pod_collect_to_vec(&bytes)),
    };
    Ok((dtype, Source::on_host(Arc::new(aligned))))
}

fn swap_if_big_endian(dtype: DType, mut bytes: Vec<u8>) -> Vec<u8> {
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(dtype.bytes()).for_each(<[u8]>::reverse);
    }
    bytes
}

impl Entry {
    fn into_function(self, arrays: &[(DType, Arc<Source>)]) -> Result<Function, String> {
        let captured: Option<Vec<_>> =
            self.captured.iter().map(|&place| arrays.get(place).cloned()).collect();
        let (captured_types, captured): (Vec<_>, Vec<_>) =
            captured.ok_or("a captured array is missing")?.into_iter().unzip();
        let (mut inputs, mut scalars, mut sizes) = (Vec::new(), Vec::new(), 0);
        for parameter in &self.parameters {
            match parameter {
                Parameter::Array(dtype, extents) => {
                    inputs.push(*dtype);
                    sizes += extents.len();
                }
                Parameter::Scalar(dtype) => scalars.push(*dtype),
                Parameter::Size(_) => sizes += 1,
            }
        }
        let examples_fit = self.examples.sizes.len() == sizes
            && self.examples.scalars.iter().map(|scalar| scalar.dtype()).eq(scalars.iter().copied());
        ensure(examples_fit, "the examples do not match the parameters")?;
        let read = input_types(&self.program.graph);
        let all_read = (inputs.len()..).take(captured.len()).all(|slot| read.contains_key(&slot));
        ensure(all_read, "a captured array is not in the graph")?;
        verify_leaves(&self.program.graph, &[inputs, captured_types].concat(), &scalars)?;
        verify_sizes(&self.program, sizes)?;
        Ok(Function::untyped(Traced::new(self.parameters, self.examples, self.program, captured)))
    }
}

/// Each evaluation checks the inputs' lengths.
fn verify_leaves(graph: &Graph, arrays: &[DType], scalars: &[DType]) -> Result<(), String> {
    graph.nodes().try_for_each(|(value, node)| {
        let given = match node.operation {
            Operation::Input(slot) => arrays.get(slot as usize),
            Operation::Parameter(slot) => scalars.get(slot as usize),
            _ => return Ok(()),
        };
        ensure(given == Some(&node.dtype()), format_args!("{value} stands for nothing of its type"))
    })
}

/// `given` sizes come from the arguments, and then one from each count.
fn verify_sizes(program: &Program, given: usize) -> Result<(), String> {
    let all = given + program.counts.len();
    ensure(sizes_used(program.graph.clone()) <= all, "the graph uses a size that does not exist")?;
    let foreign = |var| !matches!(var, Var::Size(symbol) if (symbol as usize) < all);
    let known = program.requirements.iter().all(|rule| !rule.slack.mentions(foreign));
    ensure(known, "a requirement uses a size that does not exist")?;
    program.counts.iter().zip(given..).try_for_each(|(&count, earlier)| {
        ensure(program.graph.contains(count), "a count is not in the graph")?;
        if let Some(formula) = program.formula(count) {
            let is_later = |var| !matches!(var, Var::Size(symbol) if (symbol as usize) < earlier);
            return ensure(!formula.mentions(is_later), "a formula depends on a later size");
        }
        let is_i32 = *program.graph.type_of(count) == Type::scalar(DType::I32);
        ensure(is_i32, "a count is not one i32")?;
        ensure(
            sizes_used(program.counting(count, earlier).graph) <= earlier,
            "a count depends on a later size",
        )
    })
}

fn sizes_used(mut graph: Graph) -> usize {
    let mut used = 0;
    graph.substitute_sizes(|symbol| {
        used = used.max(symbol as usize + 1);
        1.into()
    });
    used
}

fn ensure(holds: bool, otherwise: impl ToString) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_string()) }
}
