"""The peers' side of fusewire-bench, which embeds this folder.

`main.py install VENV DEVICE [PEER]...` prints the peers for `cpu` or `gpu` as JSON, each with a Python that has it.

`main.py serve PEER DEVICE` exchanges lines of JSON. A request {workload, inputs, outputs} is followed for each
input by {dtype, shape} and its bytes. The answer tells whether the peer has that workload, once the inputs are
resident and nothing is compiled. A request {warm_ups, calls, transfers} is answered with {seconds, outputs}, where
an output is its shape and its values at the positions that were asked for.
"""

import importlib
import json
import math
import os
import subprocess
import sys
import time
import venv
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from peer import Peer

Array = Any

# Each peer's package, and the module and class that drive it.
PEERS = {
    "numpy": ("numpy", "arrays.NumPy"),
    "jax": ("jax", "compilers.Jax"),
    "torch": ("torch", "compilers.Torch"),
    "torch_compile": ("torch", "compilers.TorchCompile"),
    "numba": ("numba", "loops.Numba"),
    "halide": ("halide", "pipelines.Halide"),
}
USUAL = {"cpu": ["numpy", "jax", "torch_compile", "numba", "halide"], "gpu": ["torch", "torch_compile", "jax"]}


def installed_version(python: Path, package: str) -> str | None:
    if not python.exists():
        return None
    query = "import importlib.metadata, sys; print(importlib.metadata.version(sys.argv[1]))"
    answer = subprocess.run([python, "-c", query, package], capture_output=True, text=True, check=False)
    return answer.stdout.strip() or None


def install(name: str, folder: Path, device: str) -> dict[str, object]:
    """Prefers this Python, where it has the peer already."""
    package = PEERS[name][0]
    private = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    python = Path(sys.executable) if installed_version(Path(sys.executable), package) else private
    if not installed_version(python, package):
        print(f"installing {package} in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        wanted = "jax[cuda13]" if (package, device) == ("jax", "gpu") else package
        subprocess.run([python, "-m", "pip", "install", "-q", "numpy", wanted], stdout=sys.stderr, check=True)
    return {"name": name, "version": f"{package} {installed_version(python, package)}", "python": str(python)}


class Session:
    """One workload on one peer."""

    def __init__(self, peer: "Peer", request: dict[str, Any]) -> None:
        self.peer, self.outputs = peer, request["outputs"]
        self.host_inputs = [read_array() for _ in range(request["inputs"])]
        self.function = peer.prepare(request["workload"], [output["shape"] for output in self.outputs])
        self.inputs = [peer.upload(array) for array in self.host_inputs] if self.function else []
        peer.wait(self.inputs)

    def run(self, calls: int, transfers: bool) -> tuple[Array, ...]:
        assert self.function
        results: Any = ()
        for _ in range(calls):
            inputs = [self.peer.upload(array) for array in self.host_inputs] if transfers else self.inputs
            results = self.function(*inputs)
        results = results if isinstance(results, tuple) else (results,)
        self.peer.wait(results)
        if transfers:
            for result in results:
                self.peer.download(result)
        return tuple(results)

    def sample(self, warm_ups: int, calls: int, transfers: bool) -> dict[str, object]:
        self.run(warm_ups, transfers)
        start = time.perf_counter()
        results = self.run(calls, transfers)
        seconds = time.perf_counter() - start
        outputs = [
            {"shape": tuple(result.shape), "values": self.peer.pick(result, output["positions"]).tolist()}
            for result, output in zip(results, self.outputs, strict=True)
        ]
        return {"seconds": seconds, "outputs": outputs}


def read_array() -> Array:
    import numpy

    header = json.loads(sys.stdin.buffer.readline())
    array = numpy.empty(math.prod(header["shape"]), header["dtype"])
    sys.stdin.buffer.readinto(array.data)  # type: ignore[attr-defined]
    return array.reshape(header["shape"])


def serve(name: str, device: str) -> None:
    # Some libraries print warnings on the standard output, which must hold nothing but the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    module, driver = PEERS[name][1].split(".")
    peer, session = getattr(importlib.import_module(module), driver)(device), None
    for request in map(json.loads, sys.stdin.buffer):
        if "workload" in request:
            del session
            session = Session(peer, request)
            print(json.dumps(session.function is not None), file=answers, flush=True)
        elif session:
            print(json.dumps(session.sample(**request)), file=answers, flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["install", folder, device, *chosen]:
            names = [name for name in USUAL[device] if name in chosen or not chosen]
            print(json.dumps([install(name, Path(folder), device) for name in names]))
        case ["serve", name, device]:
            serve(name, device)
        case _:
            sys.exit(__doc__)
