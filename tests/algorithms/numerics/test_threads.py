import threading

import numpy as np
import pytest

from algorithms.errors import Notices, warn
from algorithms.numerics import threads
from algorithms.numerics.threads import beside, each


@pytest.fixture(autouse=True)
def _two_threads(monkeypatch):
    monkeypatch.setattr(threads, "_threads", 2)


def test_warnings_come_once_and_in_the_order_of_the_items_whichever_ends_first():
    second_has_warned = threading.Event()

    def work(item):
        assert item or second_has_warned.wait(60)
        warn("own", str(item))
        warn("common", "of all")
        second_has_warned.set()
        return item

    with Notices() as notices:
        assert list(each(work, range(3))) == [0, 1, 2]
    assert [notice.message for notice in notices] == ["0", "of all", "1", "2"]


def test_items_run_in_the_context_of_the_caller():
    with np.errstate(divide="raise"):
        assert set(each(lambda _: np.geterr()["divide"], range(9))) == {"raise"}


def test_a_short_loop_does_not_wait_for_the_end_of_a_long_one():
    both_queued, started = threading.Event(), []

    def work(item):
        started.append(item)
        assert both_queued.wait(60)

    long, short = each(work, range(1000)), each(work, "ab")
    both_queued.set()
    assert len([*short, *long]) == 1002
    assert started.index("b") < 500


def test_the_first_failure_in_order_is_raised():
    with pytest.raises(KeyError, match="3"):
        list(each({0: 0, 1: 1, 2: 2}.__getitem__, range(50)))


def test_a_loop_ends_though_every_thread_of_the_pool_is_busy():
    busy, release = threading.Event(), threading.Event()
    blocked = each(lambda _: busy.set() or release.wait(60), range(2))
    assert busy.wait(60)
    assert set(each(lambda _: threading.current_thread(), range(5))) == {threading.current_thread()}
    release.set()
    assert list(blocked) == [True, True]


def test_a_loop_inside_another_stays_on_the_thread_of_its_item():
    def threads_used(_):
        return set(each(lambda _: threading.current_thread(), range(50))) == {threading.current_thread()}

    assert all(each(threads_used, range(4)))


def test_a_function_beside_a_block_runs_meanwhile_and_its_failure_is_raised_at_the_end():
    block_began = threading.Event()
    with pytest.raises(KeyError, match="True"), beside(lambda: {}[block_began.wait(60)]):
        block_began.set()
