//! Fusewire's development tasks.
fn main() {}
