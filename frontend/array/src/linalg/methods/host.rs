//! Work that the host's libraries do.

use fusewire_ir::DType;
use fusewire_runtime::Result;

use crate::DynArray;
use crate::routine::Site;

/// What to do, as in `fusewire_libraries::linalg::Task`, which this crate may be built without.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "libraries"), allow(dead_code))]
pub enum Work {
    Lu,
    Cholesky,
    SolveTriangular { is_lower: bool, is_unit: bool },
    Qr,
    Eigh,
    Svd,
    Eig,
}

/// A result's element type, and its shape for one matrix of the batch.
pub type Wanted<'a> = (DType, &'a [usize]);

/// Works on each matrix of the operands, which are batches.
#[cfg(feature = "libraries")]
pub fn each(site: &Site, work: Work, operands: &[DynArray], results: &[Wanted]) -> Result<Vec<DynArray>> {
    use fusewire_ir::graph::Type;
    use fusewire_libraries::linalg::{Batch, Field, Task, run};

    let (name, task) = match work {
        Work::Lu => ("lu", Task::Lu),
        Work::Cholesky => ("cholesky", Task::Cholesky),
        Work::SolveTriangular { is_lower, is_unit } => {
            ("solve_triangular", Task::SolveTriangular { is_lower, is_unit })
        }
        Work::Qr => ("qr", Task::Qr),
        Work::Eigh => ("eigh", Task::Eigh),
        Work::Svd => ("svd", Task::Svd),
        Work::Eig if site.capabilities.reproducible => ("eig", Task::ReproducibleEig),
        Work::Eig => ("eig", Task::Eig),
    };
    let ([count, rows, columns], dtype) = super::described(&operands[0])?;
    let field = match dtype {
        DType::F32 => Field::F32,
        DType::F64 => Field::F64,
        DType::C64 => Field::C64,
        _ => Field::C128,
    };
    let type_of = |&(dtype, shape): &Wanted| Type {
        dtype,
        shape: [count].iter().chain(shape).map(|&extent| (extent as i64).into()).collect(),
    };
    let types: Vec<Type> = results.iter().map(type_of).collect();
    Ok(site.on_host(name, operands, &types, move |operands, results| {
        run(task, Batch { field, count, rows, columns }, operands, results);
        Ok(())
    }))
}

/// Only `eig` comes here, since it has no other method.
#[cfg(not(feature = "libraries"))]
pub fn each(_: &Site, _: Work, _: &[DynArray], _: &[Wanted]) -> Result<Vec<DynArray>> {
    let rule = "the eigenvalues of a general matrix need the cargo feature `libraries`";
    Err(crate::Error::new(crate::ErrorKind::Unsupported, rule))
}
