//! `fusewire._core`: the crate `fusewire`, as Python objects. The Array API's conventions are in the Python package.

mod array;
mod closures;
mod contractions;
mod convert;
mod debugging;
mod dlpack;
mod evaluation;
mod filter;
mod function;
mod host;
mod kernel;
mod layout;
mod linalg;
mod once;
mod random;
mod sets;
mod signals;
mod size;
mod spectra;
mod statistics;
mod target;
mod transforms;
mod value;

use pyo3::prelude::*;

#[pymodule(name = "_core", gil_used = true)]
mod native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        array::Array,
        array::content::{defer, is_deferring, set_cpu},
        array::now::{
            binary_now, bincount_now, cast_now, concat_now, cumsum_now, from_bytes_now, from_lists_now,
            full_now, gather_now, interpolate_now, median_now, nonzero_now, positions_now, reduce_now,
            running_extreme_now, scatter_now, sort_now, unary_now, variance_now, where_now,
        },
        closures::{branch, for_each, histogram, reduce, repeat, repeat_while, scan, while_each},
        contractions::{convolve, einsum, tensordot},
        debugging::{NanTrap, profile, set_caller_finder},
        dlpack::{mark_dlpack_copied, relabel_dlpack},
        evaluation::{after_fork, before_fork},
        filter::{apply_filter, decode_filter, shipped_filters},
        function::{Function, from_bytes, load, save, to_bytes},
        kernel::{Recorder, parallel_for_each},
        linalg::{linear_algebra, matrix_norm, polyfit, vector_norm},
        random::random,
        sets::{isin, nonzero, unique, unique_indexed},
        signals::{kaiser, pack_bits, taper, trapezoid, unpack_bits, unwrap_phases},
        size::Size,
        spectra::{fourier, frequencies, shift_spectrum},
        statistics::{
            correlation_matrix, covariance, extremes, gradient, interpolate, mean_where, median,
            order_by_keys, partition, quantile, variance,
        },
        target::Target,
        transforms::{Derivative, Recording, over_batch, with_rule},
        value::Value,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const SMALL: usize = super::host::SMALL;

    #[pyfunction]
    fn command(py: Python, words: Vec<OsString>) -> PyResult<u8> {
        super::convert::guarded(|| Ok(py.detach(|| fusewire_cli::run(words))))
    }
}
