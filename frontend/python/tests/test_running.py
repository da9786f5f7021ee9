"""Long loops, threads, signals and `fork`. Growth is asserted by counts, never by clocks."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import fusewire as fw
import numpy as np
import pytest
from checks import Counted, assert_same, run_script

needs_unix = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")


@needs_unix
def test_a_long_loop_runs_in_flat_memory():
    run_script("""
        import resource, sys, numpy as np, fusewire as fw

        def run(x, steps):
            with fw.deferred():
                for step in steps:
                    x = x * 3 + step
            return x

        def used():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

        start = np.arange(1000, dtype="u4")
        x = run(fw.asarray(start), range(10_000))
        early, live = used(), fw.stats()["bytes_live"]
        x = run(x, range(10_000, 100_000))
        assert used() - early < 4 << 20 and fw.stats()["bytes_live"] <= 2 * live, (early, used(), fw.stats())
        assert np.array_equal(x, run(start, range(100_000)))
        assert fw.stats()["compiles"] <= 6, fw.stats()
    """)


def coupled(xp, x, steps):
    """Several arrays in the state, one of which feeds nothing, and an inner loop."""
    v, total, count = xp.zeros_like(x), xp.zeros_like(x), xp.asarray(0)
    for _ in range(steps):
        force = -2 * x
        for offset in (-1, 1):
            force += xp.roll(x, offset)
        v = v + force // 3
        x = (x + v) % 1009
        total += x
        count = count + 1
    return x, total, count


def assigning(xp, x, steps):
    for step in range(steps):
        x[1:-1] = (x[2:] + x[:-2] * 3) % 1009
        x[step % 50] = step
    return x


@pytest.mark.parametrize("loop", [coupled, assigning])
def test_a_longer_loop_compiles_nothing_more(loop, deferred):
    start = np.arange(50) ** 2
    with Counted() as first:
        loop(fw, fw.asarray(start), 300)
    with Counted() as second:
        results = loop(fw, fw.asarray(start), 1500)
    assert first.plans <= 6 and second.plans <= 2
    assert_same(results, loop(np, start, 1500))


def test_a_loop_that_reads_only_a_summary_does_not_repeat_its_past(deferred):
    x = fw.asarray(np.ones(100))
    with Counted() as work:
        for step in range(1, 200):
            x = x + 2
            assert float(fw.max(x)) == 1 + 2 * step
    assert work.plans <= 4 and work.launches <= 2 * 200


def test_a_lazy_array_that_is_used_again_is_stored(deferred):
    table = fw.sort(fw.asarray(np.arange(100.0)[::-1]))
    for factor in (1, 2):
        assert float(fw.sum(table * factor)) == 4950 * factor
    with Counted() as later:
        assert float(fw.sum(table * 3)) == 4950 * 3
    assert later.launches == 1


def test_a_cut_does_not_store_all_pairs():
    x, most = fw.asarray(np.linspace(0, 1, 3000, dtype="f4")), 0
    before = fw.stats()["bytes_live"]
    for _ in range(30):
        offsets = x - x[:, None]
        x = x + fw.mean(offsets, axis=1) * 0.5
        most = max(most, fw.stats()["bytes_live"] - before)
    assert 0 < most < 1 << 20
    assert_same(x, np.full(3000, 0.5, "f4"), atol=1e-4)


def test_a_cut_does_not_store_a_large_array_that_it_has_nothing_to_do_with(deferred):
    unrelated, small = fw.zeros((3000, 3000)), fw.zeros(3)
    with Counted() as work:
        for _ in range(200):
            small = small + 1
    assert work.launches > 0 and work.bytes_live < 1 << 20
    assert small.tolist() == [200] * 3 and float(unrelated[0, 0]) == 0


def test_a_loop_does_not_keep_its_large_inputs():
    frame = fw.jit(lambda step: fw.full(1 << 20, step, dtype=fw.uint8))
    total, before, most = 0, fw.stats()["bytes_live"], 0
    for step in range(60):
        total = total + frame(step) % 2
        most = max(most, fw.stats()["bytes_live"] - before)
    assert most <= 20 << 20 and int(total[-1]) == 30


def test_a_large_state_that_starts_from_nothing_is_stored():
    x = fw.zeros(1 << 23, dtype=fw.uint8)
    with Counted() as work:
        for step in range(1, 20):
            x = x + 1
            assert int(x[-1]) == step
    assert work.plans <= 5


def test_a_long_loop_on_a_gpu(gpu):
    x = fw.zeros(100, dtype=fw.int32, device=gpu)
    with Counted() as work:
        for step in range(2000):
            x = x + step
        assert_same(x, np.full(100, 1999 * 1000, "i4"))
    assert work.compiles <= 8


def test_threads_share_arrays_and_functions():
    shared, f = fw.cumulative_sum(fw.arange(1000)), fw.jit(lambda x, n: fw.sum(x) * n)

    def work(n):
        x = shared
        for _ in range(200):
            x = x + n
        return int(f(x, n))

    with ThreadPoolExecutor(8) as pool:
        got = list(pool.map(work, range(24)))
    assert got == [int((np.arange(1000).cumsum() + 200 * n).sum()) * n for n in range(24)]


def set_one(out, k):
    out[k] = 1


def add_to_one(out, k):
    out[k] += 1


def add_to_all(out, k):
    out += np.arange(len(out)) == k


@pytest.mark.parametrize("change", [set_one, add_to_one, add_to_all, fw.jit(set_one)])
def test_threads_lose_no_assignment(change):
    out, interval = fw.zeros(400, dtype=fw.int32), sys.getswitchinterval()

    def work(k):
        change(out, k)
        return k % 40 or out.tolist()[k]

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(work, range(400)))
    finally:
        sys.setswitchinterval(interval)
    assert out.tolist() == [1] * 400


@needs_unix
def test_ctrl_c_stops_an_evaluation_which_has_released_the_gil(any_device):
    """The signal comes from a Python thread that has seen the evaluation under way."""
    script = """
        import os, signal, sys, threading, time, fusewire as fw

        def interrupt():
            while fw.stats()["launches"] < 100:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = fw.zeros(4096, dtype=fw.int32, device=sys.argv[1])
        endless = fw.iterate(2**31 - 1, x, lambda _, x: x + 1)
        threading.Thread(target=interrupt).start()
        try:
            fw.eval(endless)
        except KeyboardInterrupt:
            print(int((x + 1)[0]))
    """
    assert run_script(script, any_device) == "1\n"


FORK = """
    import os, sys, threading, warnings, fusewire as fw

    warnings.simplefilter("ignore", DeprecationWarning)

    def in_child(work):
        child = os.fork()
        if child == 0:
            try:
                os._exit(0 if work() else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0

    def cpu_works(n=1 << 20):
        return int(fw.sum(fw.arange(n))) == n * (n - 1) // 2
"""


@needs_unix
def test_after_fork_the_cpu_works_and_a_gpu_raises(gpu):
    script = """
    x = fw.asarray([1.0, 2.0], device=sys.argv[1])
    assert cpu_works()

    def refused(work):
        try:
            work()
        except RuntimeError as error:
            return "after `fork`" in str(error)

    uses = [x.tolist, lambda: fw.eval(x + 1), lambda: fw.asarray([1], device=sys.argv[1])]
    in_child(lambda: cpu_works() and all(map(refused, uses)) and fw.stats() and fw.targets())
    in_child(lambda: fw.clear_caches() is None and refused(lambda: fw.clear_caches(sys.argv[1])))
    assert x.tolist() == [1, 2]
    """
    run_script(FORK + script, gpu)


@needs_unix
def test_fork_while_another_thread_compiles():
    script = """
    done = threading.Event()

    def compile_for_ever():
        while not done.is_set():
            fw.clear_caches()
            cpu_works()

    busy = threading.Thread(target=compile_for_ever)
    busy.start()
    try:
        for _ in range(30):
            in_child(cpu_works)
    finally:
        done.set()
    """
    run_script(FORK + script)


@needs_unix
def test_fork_while_another_thread_assigns():
    script = """
    x, inside, done = fw.zeros(2), threading.Event(), threading.Event()

    class Slow:
        def __index__(self):
            inside.set()
            done.wait()
            return 0

    threading.Thread(target=x.__setitem__, args=(Slow(), 1)).start()
    inside.wait()
    try:
        in_child(lambda: x.__setitem__(1, 2) or x.tolist() == [0, 2])
    finally:
        done.set()
    """
    run_script(FORK + script)


@needs_unix
@pytest.mark.parametrize(
    ("step", "trips"),
    [
        ("log.append(fw.sum(a)); a[i] = 3.0", 200),
        ("a = a * 0.5 + 1; log.append(fw.mean(a)); bool(fw.max(a) > 5)", 200),
        ("d = fw.sum((p[:, None] - q) ** 2, axis=-1); q = q + p[fw.argmin(d, axis=1)]; float(q[0, 0])", 3),
    ],
    ids=["totals of an array that changes", "a log", "named distances"],
)
def test_a_loop_keeps_few_of_its_steps(step, trips):
    run_script(f"""
        import resource, sys, numpy as np, fusewire as fw

        def used():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

        a, log = fw.asarray(np.ones(500_000)), []
        p = q = fw.asarray(np.random.default_rng(0).random((6000, 2)))
        start = used()
        for i in range({trips}):
            {step}
        assert used() - start < 150e6
    """)


def test_a_loop_from_a_large_grid_does_not_repeat_its_past():
    x, y = fw.meshgrid(fw.arange(2100, dtype=fw.int32), fw.arange(2100, dtype=fw.int32))
    u = x + y
    with Counted() as work:
        for step in range(1, 40):
            u = fw.roll(u, 1, axis=0) + 1
            assert int(fw.min(u)) == step
    assert work.plans <= 5
