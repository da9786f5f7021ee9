//! What must hold of each reader, whatever its input. The fuzzer and the suite's seeded tests both call these.
//!
//! What is accepted is compiled for both schedule families and run on the kernel interpreter, which reports any
//! access outside a buffer. Each function tells whether its input was accepted.

use std::sync::{Arc, LazyLock};

use fusewire::ir::graph::{Graph, Operation};
use fusewire::ir::{Capabilities, Family};
use fusewire::runtime::{Arguments, Data, HostData, Pipeline};
use fusewire::{Argument, Array, DType, ErrorKind, Module, Passes, Result, Scalar, Target};
use fusewire_conformance::Checked;
use fusewire_filter::{Filter, Options};

const MAX_BUFFER_BYTES: u64 = 1 << 16;

static TARGETS: LazyLock<[Target; 2]> = LazyLock::new(|| {
    [Family::Cpu, Family::Gpu].map(|family| {
        let mut capabilities = Capabilities::new(family);
        (capabilities.max_buffer_bytes, capabilities.max_buffers) = (MAX_BUFFER_BYTES, 16);
        Target::new(Pipeline::new(Checked::new("checked", capabilities)))
    })
});

/// A program may be refused, and a user's kernel may race with itself, but the compiler may not be at fault.
#[track_caller]
fn assert_blameless<T>(outcome: Result<T>) {
    if let Err(error) = outcome {
        let is_fault = matches!(error.kind(), ErrorKind::Internal | ErrorKind::Device);
        assert!(!is_fault || error.to_string().contains("races with"), "{error}");
    }
}

/// Values on both sides of a small array's bounds.
fn element(dtype: DType, position: usize) -> Scalar {
    Scalar::from([2, 0, -1, 7, 1, 100, 3][position % 7]).cast(dtype)
}

pub fn filter(bytes: &[u8]) -> bool {
    let image = Array::from_vec((0..18).map(|k| k * 14u8).collect(), [2, 3, 3]).unwrap().to_dyn();
    let source = String::from_utf8_lossy(bytes);
    let applied = Filter::parse(&source).and_then(|filter| filter.apply(Some(&image), &Options::new()));
    let Ok(picture) = applied.inspect_err(|error| assert_ne!(error.to_string(), "")) else { return false };
    TARGETS.iter().for_each(|target| assert_blameless(target.eval(&picture)));
    true
}

pub fn text(bytes: &[u8]) -> bool {
    let Ok(graph) = String::from_utf8_lossy(bytes).parse::<Graph>() else { return false };
    let printed = graph.to_string();
    assert_eq!(printed.parse::<Graph>().map(|again| again.to_string()).as_ref(), Ok(&printed));
    if let Some(arguments) = arguments_for(&graph) {
        for target in &*TARGETS {
            assert_blameless(target.evaluator().evaluate(&graph, &arguments, &Passes::default()));
        }
    }
    true
}

/// `None` if the graph refuses the sizes, or needs too much.
fn arguments_for(graph: &Graph) -> Option<Arguments> {
    let empty: Data = Arc::new(HostData::new::<u8>(Vec::new()));
    let mut arguments =
        Arguments { arrays: vec![empty; 8], scalars: vec![0.into(); 8], sizes: vec![6, 5, 6, 9] };
    graph.check_sizes(&arguments.sizes).ok()?;
    for (_, node) in graph.nodes() {
        let (dtype, len) = (node.dtype(), node.types[0].elements().evaluate(&arguments.sizes));
        match node.operation {
            _ if len > MAX_BUFFER_BYTES.into() => return None,
            Operation::Parameter(slot) => *arguments.scalars.get_mut(slot as usize)? = element(dtype, 0),
            Operation::Input(slot) => {
                let bytes = |at| element(dtype, at).bits().to_le_bytes().into_iter().take(dtype.bytes());
                let host = HostData::new((0..len as usize).flat_map(bytes).collect());
                *arguments.arrays.get_mut(slot as usize)? = Arc::new(host);
            }
            _ => {}
        }
    }
    Some(arguments)
}

/// The header is mended first, as the maker of a crafted file would.
pub fn module(bytes: &[u8]) -> bool {
    let Some((header, contents)) = bytes.split_at_checked(24) else {
        return Module::from_bytes(bytes).is_ok();
    };
    let (length, checksum) = (contents.len() as u64, crc32fast::hash(contents));
    let file = [&header[..12], &length.to_le_bytes(), &checksum.to_le_bytes(), contents].concat();
    let Ok(module) = Module::from_bytes(&file) else { return false };
    assert_eq!(Module::from_bytes(&module.to_bytes().unwrap()).unwrap().to_string(), module.to_string());
    for (_, entry) in module.entries() {
        let arguments = entry.examples().into_iter().map(|example| match example {
            Argument::Array(zeros) if zeros.rank().is_ok_and(|rank| rank > 0) => {
                let positions = Array::<i32>::positions(zeros.sizes().unwrap(), -1);
                Argument::Array((positions * 5 % 11 - 3).cast_to(zeros.dtype().unwrap()))
            }
            other => other,
        });
        let arguments: Vec<Argument> = arguments.collect();
        TARGETS.iter().for_each(|target| assert_blameless(entry.call(target, &arguments[..])));
    }
    true
}
