//! Fusewire's SIMD multicore back end.
