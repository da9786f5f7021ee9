//! What a filter may not exceed. Each limit is checked before the work that it bounds.

/// Bytes of source, as UTF-8.
pub const SOURCE_BYTES: usize = 256 << 10;

/// Characters in a name.
pub const NAME_LENGTH: usize = 64;

/// Expressions inside one another. A run of operators, of `let`s or of `else if`s is one level, however long.
pub const NESTING: usize = 256;

/// `sum`s and `loop`s inside one another.
pub const LOOP_NESTING: usize = 12;

/// Entries in one matrix.
pub const MATRIX_ENTRIES: usize = 1 << 14;

/// Operations that remain when constants are folded and short sums are written out.
pub const OPERATIONS: usize = 10_000;

/// Terms in a nest of sums whose bounds are known from the source and the settings.
pub const SUM_TERMS: u64 = 1 << 24;

/// Pixels in an input or an output.
pub const PIXELS: u64 = 1 << 28;
