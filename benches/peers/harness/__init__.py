"""What the tables `applications`, `operations` and `gradients` share, which time one source on several libraries."""
