//! A module as MessagePack. The IR verifies each graph as it is read, and this verifies what joins them.

use std::sync::Arc;

use bytemuck::pod_collect_to_vec;
use fusewire_ir::DType;
use fusewire_ir::graph::{self, Graph, Operation, Parameter, Requirement, Value};
use fusewire_runtime::{Error, ErrorKind, HostData, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Module;
use crate::Function;
use crate::function::{Examples, Traced};
use crate::lazy::Source;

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
    /// The rest of the function: its graph, counts and requirements.
    body: (Graph, Vec<Value>, Vec<Requirement>),
}

pub(super) fn encode(module: &Module) -> Result<Vec<u8>> {
    let (mut entries, mut sources) = (Vec::new(), IndexMap::new());
    for (name, function) in module.entries() {
        let Traced { function: body, examples, captured, .. } = function.traced();
        let graph::Function { signature, graph, counts, requirements } = body.clone();
        let first = function.traced().array_parameters();
        let dtypes = input_types(&graph);
        let captured = captured
            .iter()
            .zip(first..)
            .map(|(source, slot)| sources.insert_full(Arc::as_ptr(source), (dtypes[&slot], source)).0);
        entries.push(Entry {
            name: name.into(),
            parameters: signature,
            examples: examples.clone(),
            captured: captured.collect(),
            body: (graph, counts, requirements),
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
        bytes.chunks_mut(dtype.real().bytes()).for_each(<[u8]>::reverse);
    }
    bytes
}

impl Entry {
    fn into_function(self, arrays: &[(DType, Arc<Source>)]) -> Result<Function, String> {
        let captured: Option<Vec<_>> =
            self.captured.iter().map(|&place| arrays.get(place).cloned()).collect();
        let (captured_types, captured): (Vec<_>, Vec<_>) =
            captured.ok_or("a captured array is missing")?.into_iter().unzip();
        let (graph, counts, requirements) = self.body;
        let function = graph::Function { signature: self.parameters, graph, counts, requirements };
        let examples_fit = self.examples.sizes.len() == function.given_sizes()
            && self.examples.scalars.iter().map(|scalar| scalar.dtype()).eq(function.scalar_parameters());
        ensure(examples_fit, "the examples do not match the parameters")?;
        let (read, first) = (input_types(&function.graph), function.array_parameters().count());
        let all_read = (first..).take(captured.len()).all(|slot| read.contains_key(&slot));
        ensure(all_read, "a captured array is not in the graph")?;
        function.verify(&captured_types).map_err(|error| error.to_string())?;
        Ok(Function::untyped(Traced::new(function, self.examples, captured)))
    }
}

fn ensure(holds: bool, otherwise: impl ToString) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_string()) }
}
