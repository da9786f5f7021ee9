//! The transformations as plain functions, so that a test can put a wrong one in the place of the library's.

use fusewire::DynArray;

/// A function of some arrays.
pub type ArrayFunction<'a> = &'a dyn Fn(&[DynArray]) -> Vec<DynArray>;

/// The transformations that are checked. The default is the library's, and the suite's own tests plant faults in them.
#[derive(Clone, Copy, Debug)]
pub struct Transformations {
    /// Takes a point, tangents and a function. Gives the outputs, and then their tangents.
    pub jvp: fn(&[DynArray], &[DynArray], ArrayFunction) -> Vec<DynArray>,
    /// Takes a point, the cotangents as a function of the outputs, and a function. Gives the outputs, and then the
    /// point's cotangents.
    pub vjp: fn(&[DynArray], ArrayFunction, ArrayFunction) -> Vec<DynArray>,
    /// Maps a function over the first axis of some arrays.
    pub vmap: fn(&[DynArray], ArrayFunction) -> Vec<DynArray>,
    /// One more operation for programs to use, such as one with a rule of its own. It takes floats or complex numbers,
    /// with at least one axis.
    pub operation: Option<fn(&DynArray) -> DynArray>,
}

impl Default for Transformations {
    fn default() -> Transformations {
        Transformations {
            jvp: |at, tangents, function| {
                let (outputs, tangents) = fusewire::jvp(at, tangents, |at| function(at));
                [outputs, tangents].concat()
            },
            vjp: |at, cotangents, function| {
                let (outputs, pullback) = fusewire::vjp(at, |at| function(at));
                let cotangents = pullback.apply(cotangents(&outputs));
                [outputs, cotangents].concat()
            },
            vmap: |arrays, function| fusewire::vmap(arrays, |lane| function(lane)),
            operation: None,
        }
    }
}
