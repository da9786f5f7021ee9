//! Fusewire's benchmarks.
