//! Halves and complex numbers, which a target sees only [in the plain types](fusewire::ir::erase_types).

use fusewire::{DType, DynArray, complex};

use super::recipes::Recipe;
use super::{ARITHMETIC, COMPLEX, ERASED, FLOAT, Generator, INEXACT, loops};

/// Only the cases that have these types use these.
pub(super) const ERASED_RECIPES: &[(&str, usize, Recipe)] = &[
    ("complex", 3, |g| g.binary(FLOAT, |re, im| complex::<fusewire::Dyn>(re, im))),
    ("re", 2, |g| g.unary(COMPLEX, DynArray::re)),
    ("im", 2, |g| g.unary(COMPLEX, DynArray::im)),
    ("conj", 2, |g| g.unary(COMPLEX, DynArray::conj)),
    ("arg", 2, |g| g.unary(COMPLEX, DynArray::arg)),
    ("norm_sqr", 2, |g| g.unary(INEXACT, DynArray::norm_sqr)),
    ("sign", 2, |g| g.unary(ARITHMETIC, DynArray::sign)),
    ("scale", 2, scale),
    ("cast", 3, |g| Some(g.of(ARITHMETIC).cast_to(g.dtype(ERASED)))),
    ("for_each", 3, |g| loops::each(g, false)),
    ("repeat", 3, |g| if g.tables.is_none() { loops::whole(g, false) } else { None }),
];

fn scale(g: &mut Generator) -> Option<DynArray> {
    let z = g.of(COMPLEX);
    Some(z.scale(g.like(&z.shape, z.dtype.real())))
}

/// What an array is to a program.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Input,
    Intermediate,
    LoopState,
    Output,
}

macro_rules! uses {
    ($($dtype:ident $name:literal),+) => {
        [$((DType::$dtype, [
            concat!($name, " input"),
            concat!($name, " intermediate"),
            concat!($name, " loop state"),
            concat!($name, " output"),
        ])),+]
    };
}

/// A name for each type in each [`Role`]. The graph that is checked no longer shows these, so they count as recipes.
const USES: [(DType, [&str; 4]); 4] = uses!(F16 "f16", BF16 "bf16", C64 "c64", C128 "c128");

/// Those that a device with these plain types can have.
pub(super) fn types(plain: &[DType]) -> impl Iterator<Item = DType> {
    USES.iter().map(|&(dtype, _)| dtype).filter(|dtype| plain.contains(&dtype.real().widened()))
}

fn names(dtype: DType) -> Option<[&'static str; 4]> {
    USES.iter().find(|(own, _)| *own == dtype).map(|&(_, names)| names)
}

pub(crate) fn uses(plain: &[DType]) -> impl Iterator<Item = &'static str> {
    types(plain).filter_map(names).flatten()
}

impl Generator<'_> {
    pub(super) fn note_use(&mut self, dtype: DType, role: Role) {
        self.program.operations.extend(names(dtype).map(|names| names[role as usize]));
    }
}
