//! Python's array: a base, which holds elements and can be assigned to, or a view of one.
//!
//! A view says in two ways where its elements are. Its layout serves the host's memory, and decides as NumPy does
//! whether a reshape is a view too. Its steps serve the graph, where extents and starts may be formulas; the layout
//! is then that of a typical case.

pub mod content;
mod index;
mod methods;
pub mod now;
mod operand;
mod scalars;
mod steps;
mod views;

use std::cell::{Cell, RefCell, RefMut};

use fusewire::{DType, DynArray, Scalar};
use pyo3::prelude::*;

use self::content::{Content, Home, cpu_target, is_deferring};
use self::steps::ViewStep;
use crate::convert::exception;
use crate::evaluation::evaluate;
use crate::host::{Elements, Packed, SMALL};
use crate::layout::Layout;
use crate::once::intern;
use crate::value::{Value, tried};

#[pyclass(frozen, subclass, weakref, module = "fusewire")]
pub struct Array {
    dtype: DType,
    layout: Layout,
    /// Whether the layout's extents are the array's own, which no formula is.
    has_shape: bool,
    /// Whether all of the layout is.
    has_layout: bool,
    /// It is what NumPy gives as a scalar, which never changes.
    is_scalar: Cell<bool>,
    /// It was put on its device by name, and so does not roam even if its base does.
    is_pinned: Cell<bool>,
    is_writable: bool,
    role: Role,
}

enum Role {
    Base(RefCell<Content>),
    /// With no steps, the layout is the only one.
    View {
        base: Py<Array>,
        steps: Vec<ViewStep>,
    },
}

// SAFETY: the cells are reached only through Python's references, under the GIL, which the module keeps on.
unsafe impl Sync for Array {}

impl Array {
    #[inline]
    fn on_host(packed: Packed, roams: bool) -> Array {
        Array {
            dtype: packed.dtype,
            is_scalar: Cell::new(packed.layout.axes.is_empty()),
            layout: packed.layout,
            has_shape: true,
            has_layout: true,
            is_pinned: Cell::new(false),
            is_writable: true,
            role: Role::Base(RefCell::new(Content::new(Home::Cpu { roams }, Some(packed.memory), None))),
        }
    }

    /// For a result that was computed at once.
    #[inline]
    fn into_object(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        match scalars::own_word(&self).filter(|_| self.is_scalar.get()) {
            Some((word, roams)) => scalars::recycled(py, word, roams),
            None => Bound::new(py, self).map(Bound::into_any),
        }
    }

    fn holding(
        value: Py<Value>,
        device: &Bound<PyAny>,
        scope: Option<Py<PyAny>>,
        is_due: bool,
    ) -> PyResult<Array> {
        let sizes = value.get().0.sizes().map_err(exception)?;
        let has_shape = sizes.iter().all(|size| size.known().is_some());
        let (dtype, layout, home) =
            (value.get().element(), Layout::packed(&views::typical(&sizes)), Home::of(device));
        let is_due = is_due && matches!(home, Home::Cpu { .. }) && has_shape && layout.count() <= SMALL;
        Ok(Array {
            dtype,
            layout,
            has_shape,
            has_layout: has_shape,
            is_scalar: Cell::new(sizes.is_empty()),
            is_pinned: Cell::new(false),
            is_writable: true,
            role: Role::Base(RefCell::new(Content {
                scope,
                is_due,
                ..Content::new(home, None, Some(value))
            })),
        })
    }

    #[inline]
    fn base(&self) -> &Array {
        if let Role::View { base, .. } = &self.role { base.get() } else { self }
    }

    fn base_object<'a, 'py>(this: &'a Bound<'py, Array>) -> &'a Bound<'py, Array> {
        if let Role::View { base, .. } = &this.get().role { base.bind(this.py()) } else { this }
    }

    #[inline]
    fn cell(&self) -> &RefCell<Content> {
        let Role::Base(content) = &self.base().role else { unreachable!("a base is no view") };
        content
    }

    /// No Python may run while this is held.
    #[inline]
    fn content(&self) -> RefMut<'_, Content> {
        self.cell().borrow_mut()
    }

    /// `None` unless it is on the CPU.
    #[inline]
    fn roams(&self) -> Option<bool> {
        if let Home::Cpu { roams } = self.content().home {
            Some(roams && !self.is_pinned.get())
        } else {
            None
        }
    }

    /// Computes the array if it is due, which runs Python, and tells whether it is then in the host's memory.
    #[inline]
    fn prepare(this: &Bound<Array>) -> PyResult<bool> {
        let array = this.get();
        let is_due = {
            let content = array.content();
            content.is_due && content.is_lazy()
        };
        if is_due {
            Array::base_object(this).call_method0(intern!(this.py(), "_compute"))?;
        }
        Ok(array.has_layout && array.content().memory().is_some())
    }

    /// The elements at a layout, if they are in the host's memory.
    ///
    /// # Safety
    /// The layout must reach only elements of the array. While the result is in use, no Python may run and the base's
    /// content may not be borrowed for writing.
    #[inline]
    unsafe fn elements_at<'a>(&'a self, layout: &'a Layout) -> Option<Elements<'a>> {
        // A word lies within the content, so a unique borrow would end the life of other operands' pointers to it.
        if self.cell().borrow().memory.is_none() {
            self.content().memory()?;
        }
        let content = self.cell().borrow();
        // SAFETY: only what the caller has ruled out moves or frees the memory.
        content
            .memory
            .as_ref()
            .filter(|_| self.has_layout)
            .map(|memory| unsafe { Elements::new(memory, self.dtype, layout) })
    }

    /// # Safety
    /// As for [`Array::elements_at`].
    #[inline]
    unsafe fn elements(&self) -> Option<Elements<'_>> {
        // SAFETY: the caller's promise.
        unsafe { self.elements_at(&self.layout) }
    }

    /// The element of an array of rank 0, if it is in the host's memory.
    #[inline]
    fn number(&self) -> Option<Scalar> {
        // SAFETY: it is read at once.
        self.layout.axes.is_empty().then(|| unsafe { self.elements() }.map(Elements::first)).flatten()
    }

    /// Whether some of its elements may lie among those of another view of its base. A layout counts in elements, so
    /// that of a part of complex numbers cannot be compared with that of whole ones.
    #[inline]
    fn may_overlap_at(&self, layout: &Layout, other: &Array) -> bool {
        self.dtype != other.dtype || layout.may_overlap(&other.layout)
    }

    /// Whether a large base is in the host's memory and something else holds its value, so that a write would have to
    /// copy it. A kernel does that better.
    #[inline]
    fn is_lent(&self) -> bool {
        let mut content = self.content();
        // SAFETY: the object is alive.
        let is_shared = |value: &Py<Value>| unsafe { pyo3::ffi::Py_REFCNT(value.as_ptr()) > 1 } || !value.get().0.is_sole_handle();
        content.value.as_ref().is_some_and(|value| self.base().layout.count() > SMALL && is_shared(value))
            && content.memory().is_some()
    }

    /// Computes the small lazy results that read a base which [is lent](Array::is_lent), so that they let go of it.
    fn reclaim(&self, py: Python) -> PyResult<()> {
        if !self.is_lent() {
            return Ok(());
        }
        let value = self.base_value(py)?;
        let stored = &value.get().0;
        evaluate(py, || cpu_target().compute_readers(stored))
    }

    /// Gives the base memory that no graph shares, if it is in the host's. What was made of it keeps the old elements.
    #[inline]
    fn make_writable(&self, roams: bool) -> PyResult<bool> {
        if !self.has_layout || self.content().memory().is_none() {
            return Ok(false);
        }
        let mut content = self.content();
        content.value = None;
        let memory = content.memory.as_mut().expect("it has memory");
        if !memory.claim() {
            memory.unshare(cpu_target()).map_err(exception)?;
        }
        if !roams {
            content.home = Home::Cpu { roams };
        }
        Ok(true)
    }

    /// The value of the base, which shares its memory.
    fn base_value(&self, py: Python) -> PyResult<Py<Value>> {
        let mut content = self.content();
        if let (None, Some(memory)) = (&content.value, &content.memory) {
            let shared = memory.share(self.base().dtype, &self.base().layout.shape()).map_err(exception)?;
            content.value = Some(Py::new(py, Value(shared))?);
        }
        Ok(content.value.as_ref().expect("it has memory or a value").clone_ref(py))
    }

    /// The elements as they are now, if that needs no kernel.
    fn stored_value(&self, py: Python) -> PyResult<Option<Py<Value>>> {
        if matches!(self.role, Role::Base(_)) {
            let is_stored = !self.content().is_lazy();
            return is_stored.then(|| self.base_value(py)).transpose();
        }
        // SAFETY: they are copied at once.
        let small = unsafe { self.elements() }.filter(|elements| elements.count() <= SMALL);
        let copy =
            small.map(|elements| elements.to_packed(self.dtype)?.share()).transpose().map_err(exception)?;
        copy.map(|copy| Py::new(py, Value(copy))).transpose()
    }

    /// The elements as they are now, for a graph.
    fn value(&self, py: Python) -> PyResult<Py<Value>> {
        let is_only_on_host = self.content().value.is_none();
        if let Some(number) = is_only_on_host.then(|| self.number()).flatten() {
            return Py::new(py, Value(DynArray::scalar(number)));
        }
        if matches!(self.role, Role::Base(_)) {
            return self.base_value(py);
        }
        // A copy keeps the view's place out of the kernel, which then serves every other place too.
        if let Some(copy) = (!is_deferring()).then(|| self.stored_value(py)).transpose()?.flatten() {
            return Ok(copy);
        }
        let base = self.base_value(py)?;
        Py::new(py, tried(|| steps::read(&self.steps(), &base.get().0).map_err(exception))?)
    }
}
