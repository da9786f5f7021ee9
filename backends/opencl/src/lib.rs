//! Fusewire's OpenCL back end.
