//! Fusewire's conformance suite.
