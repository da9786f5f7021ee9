//! Keeps a kernel clear of the faults of GPU drivers. docs/architecture.md lists them.

mod branches;
mod call_sites;
mod compared_extremes;
mod extremes;
mod floats;
mod negation;
mod unsigned_casts;
mod wide;
mod wide_casts;
mod wide_shared;
mod zero_products;

use fusewire_ir::kernel::{Kernel, Subroutine};
use fusewire_ir::legalise::{
    Emulated, emulate_wide_types, expand_arithmetic, expand_emulated_doubles, expand_faithful_arithmetic,
    multiply_by_reciprocals, serialise_lanes, share_rare_branches, split_mul_high, widen_narrow_types,
};
use itertools::Itertools;

/// What a driver lacks or may get wrong. By default that is nothing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Quirks {
    /// The types that it lacks, which are made of words.
    pub emulated: Emulated,
    /// It may lose an integer's negation.
    pub loses_negations: bool,
    /// It may get a comparison wrong if an operand is a `Min` or a `Max` of integers.
    pub miscompares_extremes: bool,
    /// It has no shared arrays of 64-bit elements.
    pub lacks_wide_shared_arrays: bool,
    /// It may misjudge a part of a 64-bit integer.
    pub mishandles_wide_types: bool,
    /// It gets casts from floats and booleans to 64-bit integers wrong.
    pub mishandles_wide_casts: bool,
    /// It rounds twice in a cast from `u32` to `f32`.
    pub mishandles_unsigned_casts: bool,
    /// Its `MulAdd` of `f32` may get the sign of a zero wrong.
    pub mishandles_zero_products: bool,
    /// It has no `MulHigh`.
    pub lacks_mul_high: bool,
    /// It has no 8- or 16-bit values, so their buffers are packed into words.
    pub lacks_narrow_types: bool,
    /// It rounds a division correctly but slowly, and a `MulAdd` once.
    pub divides_slowly: bool,
    /// It may take a loop's variable for a constant, if that goes through a `Min` or a `Max` of integers.
    pub mishandles_extremes: bool,
    /// It inlines every call, and is slow to compile long code or many branches.
    pub compiles_slowly: bool,
    /// What its compiler does with floats.
    pub floats: Floats,
}

/// How far a driver's compiler follows the semantics of floats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Floats {
    /// Fully.
    #[default]
    Exact,
    /// It does each operation as written, but a shading language leaves some undefined for NaN.
    Incomplete,
    /// It may assume that there is no NaN, infinity or negative zero, and regroup.
    Loose,
}

impl Quirks {
    /// Gives a kernel that such a driver runs rightly, with no `Lanes` and nothing that [`expand_arithmetic`] expands.
    /// It may take more arguments, each a `u32` that a launch must set to 0.
    pub fn legalise(&self, kernel: &Kernel) -> Kernel {
        type Rewrite = fn(&Kernel) -> Kernel;
        let rewrites: [(bool, Rewrite); 15] = [
            (self.divides_slowly, multiply_by_reciprocals),
            (self.mishandles_wide_casts, wide_casts::split_wide_casts),
            (self.mishandles_wide_types, wide::guard_wide_types),
            (self.lacks_wide_shared_arrays, wide_shared::split_wide_shared),
            (self.loses_negations, negation::hide_negations),
            (self.miscompares_extremes, compared_extremes::hide_compared_extremes),
            (self.lacks_mul_high, split_mul_high),
            (self.lacks_narrow_types, widen_narrow_types),
            (self.floats == Floats::Incomplete, floats::complete_floats),
            (self.floats == Floats::Loose, floats::harden_floats),
            (self.mishandles_unsigned_casts, unsigned_casts::split_unsigned_casts),
            (self.mishandles_zero_products, zero_products::add_zero_products),
            (self.mishandles_extremes, extremes::select_extremes),
            (self.compiles_slowly, call_sites::share_call_sites),
            (true, share_rare_branches),
        ];
        let needed = rewrites.into_iter().filter_map(|(is_needed, rewrite)| is_needed.then_some(rewrite));
        let expand =
            if self.floats == Floats::Loose { expand_arithmetic } else { expand_faithful_arithmetic };
        let kernel = serialise_lanes(kernel);
        let kernel = match self.emulated {
            Emulated::Nothing => expand(&kernel),
            emulated => emulate_wide_types(&expand(&expand_emulated_doubles(&kernel)), emulated),
        };
        needed.fold(kernel, |kernel, rewrite| rewrite(&kernel))
    }

    /// Each subroutine that such a kernel calls, once, with its code. That is written so as to need few workarounds.
    pub fn subroutines(&self, kernel: &Kernel) -> Vec<(&'static Subroutine, Kernel)> {
        kernel.calls().into_iter().unique().map(|called| (called, self.code_of(called))).collect()
    }

    fn code_of(&self, subroutine: &Subroutine) -> Kernel {
        let code = if self.lacks_mul_high { split_mul_high(&subroutine.code()) } else { subroutine.code() };
        let code = if self.mishandles_extremes { extremes::select_extremes(&code) } else { code };
        if self.compiles_slowly { branches::select_for_branches(code) } else { code }
    }
}
