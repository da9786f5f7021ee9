import functools
import os

import pytest
from hypothesis import HealthCheck, settings

# SciPy reads this as it is imported.
os.environ["SCIPY_ARRAY_API"] = "1"

import fusewire as fw
import like_numpy

GPUS = ["opencl", "wgpu"]


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="the device for the full property tests")
    parser.addoption("--examples", type=int, default=20, help="the number of examples for each property")
    parser.addoption("--vary", action="store_true", help="draw new examples, or those of --hypothesis-seed")


def pytest_configure(config):
    settings.register_profile(
        "fusewire",
        max_examples=config.getoption("examples"),
        derandomize=not config.getoption("vary"),
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("fusewire")


def present(name):
    try:
        fw.stats(name)
    except RuntimeError as error:
        if "CI" in os.environ or "is not available" not in str(error):
            raise
        pytest.skip(str(error))
    return name


@pytest.fixture(scope="session")
def device(request):
    fw.stats(request.config.getoption("device"))
    return request.config.getoption("device")


@pytest.fixture
def on_device(device):
    with fw.default_device(device):
        yield


@pytest.fixture
def agree(device):
    """Compares a call with NumPy's, on that device."""
    return functools.partial(like_numpy.agree, on=device)


@pytest.fixture
def deferred():
    """Small arrays then take the way that large ones do."""
    with fw.deferred():
        yield


@pytest.fixture(scope="session", params=GPUS)
def gpu(request):
    return present(request.param)


@pytest.fixture(scope="session", params=["cpu", *GPUS])
def any_device(request):
    return present(request.param)
