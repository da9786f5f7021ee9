//! Fusewire's image-filter language.
