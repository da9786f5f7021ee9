//! What a base holds: a value of the graph, elements in the host's memory, or both.

use std::cell::Cell;
use std::sync::OnceLock;

use pyo3::prelude::*;

use crate::host::Memory;
use crate::target::Target;
use crate::value::Value;

/// The target on which small work is done at once, and Python's two devices for it.
struct Cpu {
    target: Py<Target>,
    placed: Py<PyAny>,
    roaming: Py<PyAny>,
}

static CPU: OnceLock<Cpu> = OnceLock::new();

pub fn cpu_target() -> &'static fusewire::Target {
    &CPU.get().expect("an array is on the CPU").target.get().0
}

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

/// It has memory or a value. If it has both, they agree.
pub struct Content {
    pub home: Home,
    pub memory: Option<Memory>,
    pub value: Option<Py<Value>>,
    /// Marks the traced code that made the array.
    pub scope: Option<Py<PyAny>>,
    /// Its history is all small work on the CPU, so it is computed when work that is done at once needs it.
    pub is_due: bool,
    /// An assignment is under way in Python, which a write from another thread must wait for.
    pub is_busy: bool,
    pub writes: Writes,
}

/// What the latest assignments to a base were like.
#[derive(Default)]
pub struct Writes {
    /// How many large ones in a row each changed more elements than the one before, or if negative, fewer.
    trend: i8,
    last_count: usize,
    pub wanders: bool,
}

/// A loop over slices of changing length is known after this many.
const TREND: i8 = 2;

impl Writes {
    /// Notes a large one, and tells whether their sizes keep changing.
    pub fn note_large(&mut self, count: usize) -> bool {
        let direction = if self.last_count == 0 { 0 } else { count.cmp(&self.last_count) as i8 };
        let earlier = if self.trend.signum() == direction { self.trend } else { 0 };
        self.last_count = count;
        self.trend = (earlier + direction).clamp(-TREND, TREND);
        self.trend.abs() == TREND
    }
}

impl Content {
    #[inline]
    pub fn new(home: Home, memory: Option<Memory>, value: Option<Py<Value>>) -> Content {
        Content { home, memory, value, scope: None, is_due: false, is_busy: false, writes: Writes::default() }
    }

    #[inline]
    pub fn is_lazy(&self) -> bool {
        self.memory.is_none() && self.value.as_ref().is_some_and(|value| value.get().0.is_lazy())
    }

    /// The memory, if the array is stored on the CPU.
    #[inline]
    pub fn memory(&mut self) -> Option<&mut Memory> {
        if self.memory.is_none() && matches!(self.home, Home::Cpu { .. }) {
            self.memory = Memory::of(&self.value.as_ref()?.get().0);
        }
        self.memory.as_mut()
    }
}
