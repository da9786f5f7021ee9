//! The filter language.

use std::num::NonZeroU32;

use fusewire::{Error, ErrorKind};
use fusewire_filter::{Edge, Filter, Options, SHIPPED, Setting};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBool;

use crate::convert::NumpyType;
use crate::evaluation::evaluate;
use crate::target::Target;
use crate::value::{Value, made};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request<'py> {
    source: String,
    settings: Vec<(String, Bound<'py, PyAny>)>,
    edge: String,
    shape: Option<(usize, usize)>,
    dtype: Option<NumpyType>,
    repeat: NonZeroU32,
}

fn setting(value: &Bound<PyAny>) -> PyResult<Setting> {
    if value.is_instance_of::<PyBool>() {
        Ok(value.is_truthy()?.into())
    } else if value.hasattr("__index__")? {
        Ok(value.extract::<i32>()?.into())
    } else {
        Ok(value.extract::<f32>()?.into())
    }
}

impl Request<'_> {
    fn options(&self) -> PyResult<Options> {
        let edge = match &self.edge[..] {
            "clamp" => Edge::Clamp,
            "wrap" => Edge::Wrap,
            "mirror" => Edge::Mirror,
            "zero" => Edge::Zero,
            other => {
                let message =
                    format!("a filter's edge is 'clamp', 'wrap', 'mirror' or 'zero', not '{other}'");
                return Err(PyValueError::new_err(message));
            }
        };
        let mut options = Options::new().edge(edge).repeat(self.repeat);
        if let Some((height, width)) = self.shape {
            options = options.size(width, height);
        }
        if let Some(dtype) = self.dtype {
            options = options.sample_type(dtype.0);
        }
        self.settings
            .iter()
            .try_fold(options, |options, (name, value)| Ok(options.set(name, setting(value)?)))
    }
}

/// One pass is lazy, and several are computed at once.
#[pyfunction]
pub fn apply_filter(py: Python, target: &Target, image: Option<Value>, request: Request) -> PyResult<Value> {
    let (options, image) = (request.options()?, image.map(|image| image.0));
    let (source, is_lazy) = (&request.source, request.repeat == NonZeroU32::MIN);
    let filtered = evaluate(py, || {
        let filtered = Filter::parse(source).and_then(|filter| {
            if is_lazy {
                filter.apply(image.as_ref(), &options)
            } else {
                filter.run(&target.0, image.as_ref(), &options)
            }
        });
        filtered.map_err(|error| Error::new(ErrorKind::Invalid, error))
    })?;
    made(|| filtered)
}

#[pyfunction]
pub fn decode_filter(saved: &[u8]) -> String {
    Filter::decode(saved)
}

#[pyfunction]
pub fn shipped_filters() -> Vec<(&'static str, &'static str)> {
    SHIPPED.to_vec()
}
