"""NumPy's `random`, with streams of Fusewire's own that are the same on every device, and that advance under `jit` too."""

import typing as _typing

import numpy as _numpy

from ..._history import thread as _thread
from .._absent import absent as _absent_from
from ._generators import Generator as Generator
from ._generators import RandomState as RandomState
from ._generators import Stream as Stream
from ._generators import default_rng as default_rng

# These only give seeds here.
_NUMPYS = ("BitGenerator", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64", "SeedSequence")

_shared = RandomState()

beta = _shared.beta
binomial = _shared.binomial
bytes = _shared.bytes
chisquare = _shared.chisquare
choice = _shared.choice
dirichlet = _shared.dirichlet
exponential = _shared.exponential
f = _shared.f
gamma = _shared.gamma
geometric = _shared.geometric
get_state = _shared.get_state
gumbel = _shared.gumbel
hypergeometric = _shared.hypergeometric
laplace = _shared.laplace
logistic = _shared.logistic
lognormal = _shared.lognormal
logseries = _shared.logseries
multinomial = _shared.multinomial
multivariate_normal = _shared.multivariate_normal
negative_binomial = _shared.negative_binomial
noncentral_chisquare = _shared.noncentral_chisquare
noncentral_f = _shared.noncentral_f
normal = _shared.normal
pareto = _shared.pareto
permutation = _shared.permutation
poisson = _shared.poisson
power = _shared.power
rand = _shared.rand
randint = _shared.randint
randn = _shared.randn
random = _shared.random
random_integers = _shared.random_integers
random_sample = _shared.random_sample
rayleigh = _shared.rayleigh
set_state = _shared.set_state
shuffle = _shared.shuffle
standard_cauchy = _shared.standard_cauchy
standard_exponential = _shared.standard_exponential
standard_gamma = _shared.standard_gamma
standard_normal = _shared.standard_normal
standard_t = _shared.standard_t
triangular = _shared.triangular
uniform = _shared.uniform
vonmises = _shared.vonmises
wald = _shared.wald
weibull = _shared.weibull
zipf = _shared.zipf
ranf = sample = random_sample


def seed(seed: _typing.Any = None) -> None:
    """Restarts this module's stream, and NumPy's too, which SciPy and scikit-learn draw from."""
    _shared.seed(seed)
    if not _thread.period.traces:
        _numpy.random.seed(seed)


def __getattr__(name: str) -> _typing.Any:
    if name in _NUMPYS:
        return getattr(_numpy.random, name)
    raise _absent_from(_numpy.random, name)
