//! What a base holds: a value of the graph, elements in the host's memory, or both.

use std::cell::Cell;
use std::sync::OnceLock;

use pyo3::prelude::*;

use crate::host::Memory;
use crate::target::Target;
use crate::value::Value;

/// The target on which small work is done at once, and Python's two devices for it.
pub struct Cpu {
    pub target: Py<Target>,
    placed: Py<PyAny>,
    roaming: Py<PyAny>,
}

pub static CPU: OnceLock<Cpu> = OnceLock::new();

thread_local! {
    static IS_DEFERRING: Cell<bool> = const { Cell::new(false) };
}

#[pyfunction]
pub fn set_cpu(target: Py<Target>, placed: Py<PyAny>, roaming: Py<PyAny>) {
    CPU.get_or_init(|| Cpu { target, placed, roaming });
}

/// Says whether this thread leaves even small work lazy, as traced code must. Gives the earlier answer.
#[pyfunction]
pub fn defer(is_deferring: bool) -> bool {
    IS_DEFERRING.replace(is_deferring)
}

#[pyfunction]
#[inline]
pub fn is_deferring() -> bool {
    IS_DEFERRING.get()
}

/// A device of Python's. An array that roams goes to the device of any that it meets.
pub enum Home {
    Cpu { roams: bool },
    Other(Py<PyAny>),
}

impl Home {
    pub fn of(device: &Bound<PyAny>) -> Home {
        match CPU.get() {
            Some(cpu) if device.is(&cpu.placed) => Home::Cpu { roams: false },
            Some(cpu) if device.is(&cpu.roaming) => Home::Cpu { roams: true },
            _ => Home::Other(device.clone().unbind()),
        }
    }

    pub fn device(&self, py: Python) -> Py<PyAny> {
        let cpu = || CPU.get().expect("an array is on the CPU");
        match self {
            Home::Cpu { roams: false } => &cpu().placed,
            Home::Cpu { roams: true } => &cpu().roaming,
            Home::Other(device) => device,
        }
        .clone_ref(py)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Stored,
    /// Lazy, but made only of small work on the CPU. It is computed when work that is done at once needs it.
    Due,
    Lazy,
}

/// It has memory or a value. If it has both, they agree.
pub struct Content {
    pub home: Home,
    pub state: State,
    pub memory: Option<Memory>,
    pub value: Option<Py<Value>>,
    /// Python's notes on the value, which go when it does.
    pub history: Option<Py<PyAny>>,
    /// Marks the traced code that made the array.
    pub scope: Option<Py<PyAny>>,
    /// An assignment is under way in Python, which a write from another thread must wait for.
    pub is_busy: bool,
}

impl Content {
    #[inline]
    pub fn on_host(memory: Memory, roams: bool) -> Content {
        Content {
            home: Home::Cpu { roams },
            state: State::Stored,
            memory: Some(memory),
            value: None,
            history: None,
            scope: None,
            is_busy: false,
        }
    }

    /// The memory, if the array is stored on the CPU.
    #[inline]
    pub fn memory(&mut self) -> Option<&mut Memory> {
        if self.memory.is_none() && self.state == State::Stored && matches!(self.home, Home::Cpu { .. }) {
            self.memory = Memory::of(&self.value.as_ref()?.get().0);
        }
        self.memory.as_mut()
    }
}
