"""Threads, forks, memory and the floating-point mode."""

import multiprocessing
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

import lamina
from support import make_model, single_node

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.standard_normal((1, 16, 64, 64), np.float32)


def block(side):
    """Enough work at 64 pixels a side for threads to share. The second output's size depends on data."""
    nodes = [
        make_node("Conv", ["x", "w"], ["sums"], pads=[1] * 4),
        make_node("Relu", ["sums"], ["y"]),
        make_node("GlobalAveragePool", ["sums"], ["means"]),
        make_node("NonZero", ["means"], ["places"]),
    ]
    weights = {"w": np.random.default_rng(1).standard_normal((32, 16, 3, 3), np.float32)}
    return make_model(nodes, {"x": (np.float32, [1, 16, side, side])}, ["y", "places"], weights).SerializeToString()


def in_fork(function):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()), daemon=True)
    child.start()
    sender.close()
    try:
        assert receiver.poll(120), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def growth(action, count):
    """Resident bytes added by `count` calls, once the allocators have settled."""

    def resident_after(calls):
        for call in range(calls):
            action(call)
        return 1024 * int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    before = resident_after(count // 5)
    return resident_after(count) - before


def test_ten_thousand_runs_do_not_grow_memory():
    session, feed = lamina.InferenceSession(block(8), threads=1), {"x": IMAGE[..., :8, :8]}
    assert growth(lambda _: session.run(None, feed), 10_000) < 200_000


def test_a_thousand_loads_do_not_grow_memory():
    model, feed = block(8), {"x": IMAGE[..., :8, :8]}
    assert growth(lambda _: lamina.InferenceSession(model, threads=2).run(None, feed), 1000) < 500_000


def test_ever_new_shapes_do_not_grow_memory():
    session = lamina.InferenceSession(single_node("Relu", {"x": (np.float32, ["n"])}).SerializeToString(), threads=1)
    lengths = iter(range(3000, 0, -1))
    assert growth(lambda _: session.run(None, {"x": IMAGE.ravel()[: next(lengths)]}), 2000) < 500_000


def test_python_threads_share_a_session():
    session = lamina.InferenceSession(block("side"), threads=2)
    feeds = [{"x": IMAGE[..., :side, :side]} for side in (64, 20, 33, 48)]
    expected = [session.run(None, feed) for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed), feeds * 25))
    np.testing.assert_equal(results, expected * 25)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_session_survives_a_fork(threads):
    sessions = [lamina.InferenceSession(block(64), threads=threads)]
    expected = sessions[0].run(None, {"x": IMAGE})
    # The child also frees its session, whose workers stayed behind.
    np.testing.assert_equal(in_fork(lambda: sessions.pop().run(None, {"x": IMAGE})), expected)
    np.testing.assert_equal(sessions[0].run(None, {"x": IMAGE}), expected)


def test_default_threads_follow_the_affinity_mask():
    def count_threads():
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        sessions = [lamina.InferenceSession(block(64)) for _ in range(3)]
        for session in sessions:
            session.run(None, {"x": IMAGE})
        return [session.get_plan()["threads"] for session in sessions], len(os.listdir("/proc/self/task"))

    assert in_fork(count_threads) == ([1, 1, 1], 1)


def test_idle_workers_sleep_and_end_with_their_session():
    def wait_for(condition):
        deadline = time.monotonic() + 30
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.01)
        return condition()

    def workers():
        return [task for task in Path("/proc/self/task").iterdir() if int(task.name) != os.getpid()]

    def watch():
        session = lamina.InferenceSession(block(64), threads=3)
        session.run(None, {"x": IMAGE})
        count = len(workers())
        asleep = wait_for(lambda: all("(sleeping)" in (task / "status").read_text() for task in workers()))
        del session
        return count, asleep, wait_for(lambda: not workers())

    assert in_fork(watch) == (2, True, True)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("value", "weight"), [(1, 1e-40), (1e-21, 1e-21)])
def test_denormals_are_flushed_on_every_thread_and_only_during_a_run(threads, value, weight):
    """Arithmetic on denormal numbers is many times slower on some processors."""
    x = np.full((1, 32, 96, 96), value, np.float32)
    model = single_node("Conv", {"x": x}, {"w": np.full((64, 32, 1, 1), weight, np.float32)})
    [y] = lamina.InferenceSession(model.SerializeToString(), threads=threads).run(None, {"x": x})
    assert not y.view(np.uint32).any()
    assert (np.float32([1e-30]) * np.float32(1e-10)).view(np.uint32).all()
