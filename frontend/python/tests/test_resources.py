"""What a program gets back: control after Ctrl-C, memory after `del`, and small files from `save`."""

import os
from pathlib import Path

import fusewire as fw
import numpy as np
import pytest
from checks import run_script

needs_linux = pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="this system has no /proc")

# Each would run for hours, so a test that ends has been interrupted.
ENDLESS = {
    "a loop that launches nothing": "fw.iterate(2**31 - 1, x[0], lambda _, s: fw.iterate(2**31 - 1, s, lambda _, s: s))",
    "one long kernel": "fw.sum(fw.abs(x[:, None] - x) ** 0.3)",
}


@needs_linux
@pytest.mark.parametrize("work", ENDLESS.values(), ids=ENDLESS)
def test_ctrl_c_stops_work_that_is_not_many_launches(work):
    script = f"""
        import os, signal, threading, numpy, fusewire as fw

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = fw.asarray(numpy.arange(10**7, dtype="f4"), device="cpu")
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            fw.eval({work})
        except KeyboardInterrupt:
            print(int(fw.max(x)))
    """
    assert run_script(script) == "9999999\n"


@needs_linux
def test_a_deleted_array_goes_back_to_the_system():
    run_script("""
        import os, fusewire as fw

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        float(fw.sum(fw.arange(10**6, device="cpu")))
        before, x = resident(), fw.arange(5 * 10**7, dtype=fw.float64, device="cpu")
        fw.eval(x)
        assert resident() - before > 350e6
        del x
        assert resident() - before < 100e6
    """)


def saved(folder, function, *examples):
    path = folder / "m.fwm"
    fw.save(path, {"f": (function, *examples)})
    return fw.load(path).f, path.read_bytes()


def test_a_saved_function_stretches_an_axis_of_one(tmp_path):
    function, _ = saved(tmp_path, lambda x: x - x[:, :1], np.ones((3, 4)))
    for shape in [(3, 4), (5, 2), (2, 1)]:
        x = np.arange(shape[0] * shape[1], dtype="f8").reshape(shape)
        np.testing.assert_array_equal(function(x), x - x[:, :1])


def test_a_chain_of_slices_saves_in_linear_size(tmp_path):
    def smooth(u, rounds):
        for _ in range(rounds):
            u = (u[2:] + u[1:-1] + u[:-2]) / 3
        return u

    u = np.arange(100.0) ** 2
    _, short = saved(tmp_path, lambda u: smooth(u, 7), u)
    function, long = saved(tmp_path, lambda u: smooth(u, 14), u)
    assert len(long) < 2.5 * len(short)
    np.testing.assert_allclose(function(u[:61]), smooth(u[:61], 14), rtol=1e-14)


def test_a_module_holds_neither_reduced_data_nor_folders(tmp_path):
    data = fw.asarray(np.arange(10.0**5))
    function, file = saved(tmp_path, lambda x, at: x[at] - fw.mean(data), np.ones(5), np.array([0, 3]))
    assert len(file) < 10_000
    assert os.fsencode(Path(__file__).parent) not in file
    assert function(np.arange(3.0), np.array([2])).tolist() == [2 - 49_999.5]
