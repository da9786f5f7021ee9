//! Whole-array code, fused and compiled at run time for CPUs and GPUs.
