//! Discrete Fourier transforms.

use crate::routine::Routine;

pub(crate) const ROUTINES: &[&Routine] = &[];
