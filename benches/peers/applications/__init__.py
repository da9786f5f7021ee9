"""The table `applications`: whole programs, each one source for `fw.jit`, `jax.jit` and `torch.compile`.

The usual peers are JAX, and on a GPU PyTorch. One that is not installed, or that fails on a row, is reported and left
out. With no peer, results are checked against NumPy's.
"""

from harness.comparison import Table

from . import finance, fluids, imaging, networks, particles, sparse, stats

FIELDS = [fluids, particles, imaging, stats, finance, sparse, networks]
ROWS = {name: row for field in FIELDS for name, row in field.ROWS.items()}
TABLE = Table("applications", ROWS, cpu_peers=["jax"], gpu_peers=["jax", "torch"])
