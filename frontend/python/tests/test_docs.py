"""Runs the manual's Python, commands and filters. Its Rust is in the doctests of the crate `fusewire`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import fusewire as fw
import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
PAGES = ["README.md", "frontend/python/README.md"]
PAGES += [
    f"docs/{name}.md"
    for name in ("guide", "python", "semantics", "fft", "gpu", "modules", "command-line", "filter-language")
]
PAGES += [
    f"docs/{name}.md" for name in ("linear-algebra", "numpy", "python-kernels", "random", "derivatives")
]
PHOTO = "frontend/cli/sample/rocket.jpg"


def blocks(page):
    return re.findall(r"^```(\S*)\n(.*?)^```$", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


def fusewire(*words, **options):
    command = [sys.executable, "-m", "fusewire", *words]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def run_command(line):
    # That one runs these tests.
    if line == "cargo xtask test":
        return
    program, *words = shlex.split(line.replace("cargo run --release --", "fusewire"))
    assert program == "fusewire"
    done = fusewire(*(path for word in words for path in (Path().glob(word) if "*" in word else [word])))
    if "is not available" in done.stderr and "CI" not in os.environ:
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr
    assert Path(words[words.index("-o") + 1]).exists() if "-o" in words else done.stdout


@pytest.mark.parametrize("page", PAGES)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (PHOTO, "photos/a.jpg", "photos/b.jpg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / PHOTO, name)
    np.save("row.npy", row := np.ones(3, "f4"))
    fw.save("scale.fwm", {"scale": (fw.multiply, row, np.float32(1))})
    names = {}
    assert blocks(page)
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page, "exec"), names)  # noqa: S102
        elif language == "sh":
            for line in code.splitlines():
                run_command(line)
        elif language == "filter":
            assert np.ptp(np.asarray(fw.apply_filter(code, np.arange(192, dtype="u1").reshape(8, 8, 3)))) > 0
        else:
            assert language in ("rust", "text", "toml"), f"nothing runs this block:\n{code}"


@pytest.mark.skipif(sys.platform != "linux", reason="the drivers are hidden as Linux's loaders allow")
def test_the_messages_of_missing_drivers(gpu, tmp_path):
    nowhere = dict.fromkeys(["OCL_ICD_VENDORS", "VK_ICD_FILENAMES", "VK_DRIVER_FILES"], str(tmp_path))
    environment = {key: value for key, value in os.environ.items() if key != "OCL_ICD_FILENAMES"} | nowhere
    message = fusewire("explain", "-e", "1", "--target", gpu, env=environment).stderr
    quoted = blocks("docs/gpu.md")[-1][1] if gpu == "opencl" else "there is no `wgpu` device"
    assert quoted in message and quoted in (ROOT / "docs/gpu.md").read_text("utf-8")
