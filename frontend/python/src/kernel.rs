//! Users' own kernels, whose bodies are Python functions.

use std::cell::RefCell;

use fusewire::{Array, Arrays, Dyn, DynArray, Memory, Output, Shared, WorkItem};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::closures::{Body, Calls, traced};
use crate::convert::{NumpyType, guarded, unknown};
use crate::size::Extent;
use crate::value::{Value, arrays, made, values};

/// Records the statements of one kernel. Its outputs and its shared arrays are known by their numbers.
#[pyclass(frozen, unsendable, module = "fusewire._core")]
pub struct Recorder {
    item: WorkItem<0>,
    memories: RefCell<Vec<Declared>>,
}

enum Declared {
    Output(Output<Dyn>),
    Shared(Shared<Dyn>),
}

impl Recorder {
    fn declare(&self, memory: Declared) -> usize {
        let mut memories = self.memories.borrow_mut();
        memories.push(memory);
        memories.len() - 1
    }

    fn with_memory<R>(&self, number: usize, work: impl FnOnce(&Memory<Dyn>) -> PyResult<R>) -> PyResult<R> {
        guarded(|| match &self.memories.borrow()[number] {
            Declared::Output(output) => work(output),
            Declared::Shared(shared) => work(shared),
        })
    }
}

#[pymethods]
impl Recorder {
    fn output(&self, dtype: NumpyType, shape: Vec<Extent>) -> PyResult<usize> {
        guarded(|| Ok(self.declare(Declared::Output(self.item.output_of(dtype.0, shape)))))
    }

    fn shared(&self, dtype: NumpyType, shape: Vec<usize>) -> PyResult<usize> {
        guarded(|| Ok(self.declare(Declared::Shared(self.item.shared_of(dtype.0, shape)))))
    }

    fn load(&self, number: usize, indices: Vec<Value>) -> PyResult<Value> {
        made(|| match &self.memories.borrow()[number] {
            Declared::Shared(shared) => shared.load(arrays(indices)),
            Declared::Output(_) => unreachable!("Python reads no output"),
        })
    }

    fn store(&self, number: usize, indices: Vec<Value>, value: Value) -> PyResult<()> {
        self.with_memory(number, |memory| {
            memory.store(arrays(indices), value.0);
            Ok(())
        })
    }

    /// Gives what the element held before.
    fn atomic(
        &self,
        name: &str,
        number: usize,
        indices: Vec<Value>,
        operands: Vec<Value>,
    ) -> PyResult<Value> {
        let indices = arrays(indices);
        let outcome = self.with_memory(number, |memory| {
            Ok(match (name, &arrays(operands)[..]) {
                ("add", [value]) => memory.atomic_add(indices, value),
                ("min", [value]) => memory.atomic_min(indices, value),
                ("max", [value]) => memory.atomic_max(indices, value),
                ("and", [value]) => memory.atomic_and(indices, value),
                ("or", [value]) => memory.atomic_or(indices, value),
                ("xor", [value]) => memory.atomic_xor(indices, value),
                ("exchange", [value]) => memory.atomic_exchange(indices, value),
                ("compare_exchange", [expected, value]) => {
                    memory.atomic_compare_exchange(indices, expected, value)
                }
                _ => return Err(unknown("atomic update", name)),
            })
        })?;
        made(|| outcome.old)
    }

    fn barrier(&self) {
        self.item.barrier();
    }

    /// The body takes an empty list, and gives one.
    fn when(&self, condition: &Value, body: &Body) -> PyResult<Vec<Value>> {
        traced(|calls| {
            self.item.when(condition.0.typed::<bool>(), || drop(calls.call(body, &[&[]])));
            Vec::new()
        })
    }

    fn repeat(&self, trips: &Value, state: Vec<Value>, step: &Body) -> PyResult<Vec<Value>> {
        traced(|calls| {
            let step = |trip: &Array<i32>, state: &Vec<_>| calls.call(step, &[&[trip.to_dyn()], state]);
            self.item.repeat(trips.0.typed::<i32>(), arrays(state), step)
        })
    }
}

/// An axis of a kernel's extent: its size, its origin and the side of a tile.
type Axis = (Extent, Extent, usize);

/// Calls the kernel, and gives the stand-ins for the outputs whose numbers it returns.
fn record<const N: usize>(item: &WorkItem<N>, kernel: &Body) -> PyResult<Vec<DynArray>> {
    let recorder =
        Bound::new(kernel.py(), Recorder { item: item.without_place(), memories: RefCell::default() })?;
    let place = [item.global(), item.local(), item.tile(), item.tile_origin()];
    let place = place.iter().map(|indices| values(indices.iter().map(Array::to_dyn).collect()));
    let arguments = (&recorder, place.collect::<PyResult<Vec<_>>>()?, made(|| item.in_extent())?);
    let (wanted, mut outputs) = (kernel.call1(arguments)?.extract::<Vec<usize>>()?, Vec::new());
    for number in wanted {
        if let Declared::Output(output) = &recorder.borrow().memories.borrow()[number] {
            output.flatten(&mut outputs);
        }
    }
    Ok(outputs)
}

fn run<const N: usize>(axes: &[Axis], kernel: &Body, calls: &Calls) -> Vec<DynArray> {
    let axes: [Axis; N] = std::array::from_fn(|axis| axes[axis].clone());
    let extent = fusewire::Extent::new(axes.clone().map(|(size, _, _)| size))
        .with_origin(axes.clone().map(|(_, origin, _)| origin))
        .tiled(axes.map(|(_, _, side)| side));
    fusewire::parallel_for_each(extent, |item| calls.keep_error(record(item, kernel)).unwrap_or_default())
}

/// The kernel takes a [`Recorder`], its four kinds of index, and whether it is in the extent.
#[pyfunction]
pub fn parallel_for_each(axes: Vec<Axis>, kernel: &Body) -> PyResult<Vec<Value>> {
    let run = match axes.len() {
        1 => run::<1>,
        2 => run::<2>,
        3 => run::<3>,
        rank => return Err(PyValueError::new_err(format!("a kernel's extent has 1 to 3 axes, not {rank}"))),
    };
    traced(|calls| run(&axes, kernel, calls))
}
