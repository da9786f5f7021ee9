//! Fusewire's plain interpreter.
