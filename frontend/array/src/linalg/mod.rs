//! Linear algebra.

use crate::routine::Routine;

pub(crate) const ROUTINES: &[&Routine] = &[];
