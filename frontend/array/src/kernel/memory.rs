//! The arrays that a kernel writes.

use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;

use fusewire_ir::DType;
use fusewire_ir::graph::tiled::{Place, Statement, Store, Update};
use fusewire_runtime::Result;

use super::recorder::{Formulas, Recorder};
use crate::arrays::nodes;
use crate::{Array, Arrays, DynArray, Integer, Kind, Operand, Sizes};

/// What can be done to both an [`Output`] and a [`Shared`] array.
///
/// Indices are an integer for each axis. An element that is out of range reads as 0, and a write to it is dropped.
/// If work-items race for an element without atomics or a barrier between them, its value is unspecified.
pub struct Memory<T: Kind> {
    recorder: Rc<Recorder>,
    store: Result<Store>,
    dtype: DType,
    rank: usize,
    element: PhantomData<T>,
}

/// A result of a kernel. Return it from the closure to get it as an array.
pub struct Output<T: Kind>(Memory<T>, DynArray);

/// An array that the work-items of a tile share.
pub struct Shared<T: Kind>(Memory<T>);

impl<T: Kind> Output<T> {
    #[track_caller]
    pub(super) fn declare(recorder: &Rc<Recorder>, dtype: DType, shape: Sizes) -> Output<T> {
        let (rank, declared) = (shape.0.len(), recorder.output(dtype, shape));
        let store = declared.clone().map(|(slot, _)| Store::Output(slot));
        Output(
            Memory { recorder: recorder.clone(), store, dtype, rank, element: PhantomData },
            Array::from_node(declared.map(|(_, node)| node)),
        )
    }
}

impl<T: Kind> Shared<T> {
    #[track_caller]
    pub(super) fn declare(recorder: &Rc<Recorder>, dtype: DType, shape: &[usize]) -> Shared<T> {
        let store = recorder.shared(dtype, shape).map(Store::Shared);
        Shared(Memory { recorder: recorder.clone(), store, dtype, rank: shape.len(), element: PhantomData })
    }

    /// Reads an element, as it is at this point of the kernel.
    #[track_caller]
    pub fn load(&self, indices: impl Arrays) -> Array<T> {
        let (into, value) = self.recorder.register(self.dtype);
        self.recorder
            .record("load", |formulas| Ok(Statement::Load { into, place: self.place(formulas, indices)? }));
        value.typed()
    }
}

impl<T: Kind> Memory<T> {
    fn place(&self, formulas: &mut Formulas, indices: impl Arrays) -> Result<Place> {
        let indices = nodes(&indices)?;
        formulas.build.ensure(indices.len() == self.rank, || {
            format!("the array needs {} indices, not {}", self.rank, indices.len())
        })?;
        Ok(Place {
            store: self.store.clone()?,
            indices: indices.into_iter().map(|index| formulas.add_node(index)).collect::<Result<_>>()?,
        })
    }

    /// Writes an element.
    #[track_caller]
    pub fn store(&self, indices: impl Arrays, value: impl Operand<T>) {
        let value = value.into_array();
        self.recorder.record("store", |formulas| {
            Ok(Statement::Store { place: self.place(formulas, indices)?, value: formulas.add(&value)? })
        });
    }
}

macro_rules! atomics {
    ($($(#[$doc:meta])* $name:ident $update:ident;)+) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, indices: impl Arrays, value: impl Operand<T>) -> Atomic<T> {
            self.atomic(stringify!($name), indices, value.into_array(), |_| Ok(Update::$update))
        }
    )+};
}

/// The outcome of an atomic update, which may be ignored.
#[non_exhaustive]
pub struct Atomic<T: Kind> {
    /// What the element held before.
    pub old: Array<T>,
}

/// Indivisible updates, of `i32` and `u32` elements. The order in which work-items make them may vary.
impl<T: Integer> Memory<T> {
    atomics! {
        /// Adds to an element.
        atomic_add Add;
        /// Lowers an element to at most `value`.
        atomic_min Min;
        /// Raises an element to at least `value`.
        atomic_max Max;
        /// Clears the bits of an element that `value` lacks.
        atomic_and And;
        /// Sets bits of an element.
        atomic_or Or;
        /// Flips bits of an element.
        atomic_xor Xor;
        /// Replaces an element.
        atomic_exchange Exchange;
    }

    /// Replaces an element if it equals `expected`.
    #[track_caller]
    pub fn atomic_compare_exchange(
        &self,
        indices: impl Arrays,
        expected: impl Operand<T>,
        value: impl Operand<T>,
    ) -> Atomic<T> {
        let expected = expected.into_array();
        self.atomic("atomic_compare_exchange", indices, value.into_array(), |formulas| {
            formulas.add(&expected).map(Update::CompareExchange)
        })
    }

    #[track_caller]
    fn atomic(
        &self,
        name: &'static str,
        indices: impl Arrays,
        value: Array<T>,
        update: impl FnOnce(&mut Formulas) -> Result<Update>,
    ) -> Atomic<T> {
        let (into, old) = self.recorder.register(self.dtype);
        self.recorder.record(name, |formulas| {
            Ok(Statement::Atomic {
                into,
                place: self.place(formulas, indices)?,
                update: update(formulas)?,
                value: formulas.add(&value)?,
            })
        });
        Atomic { old: old.typed() }
    }
}

impl<T: Kind> Deref for Output<T> {
    type Target = Memory<T>;
    fn deref(&self) -> &Memory<T> {
        &self.0
    }
}

impl<T: Kind> Deref for Shared<T> {
    type Target = Memory<T>;
    fn deref(&self) -> &Memory<T> {
        &self.0
    }
}

impl<T: Kind> Arrays for Output<T> {
    type Owned = Array<T>;

    fn flatten(&self, into: &mut Vec<DynArray>) {
        into.push(self.1.clone());
    }

    fn rebuild(&self, next: &mut dyn FnMut() -> DynArray) -> Array<T> {
        next().typed()
    }
}
