import threading

import pytest

from odpipeline.clustering.workers import Workers


def test_spans_cover_the_range_once_and_come_back_in_order(on_threads):
    def spans():
        with Workers() as workers:
            return workers.spread(range, 10_001, "Testing", 700)

    assert [item for span in on_threads(3, spans) for item in span] == list(range(10_001))


@pytest.mark.parametrize("caller_fails", [True, False])
def test_a_failure_on_any_thread_reaches_the_caller_and_stops_the_work(on_threads, caller_fails):
    caller, meeting, begun = threading.current_thread(), threading.Barrier(2, timeout=20), []

    def work(item):
        begun.append(item)
        if item < 2:
            meeting.wait()
        if (threading.current_thread() is caller) == caller_fails:
            raise ValueError("failed")
        threading.Event().wait(0.01)

    def run():
        with Workers() as workers:
            workers.map(work, range(2000))

    with pytest.raises(ValueError, match="failed"):
        on_threads(2, run)
    assert len(begun) < 2000


def test_inner_work_gets_the_core_that_falls_idle_and_never_more(on_threads):
    lock, busy, most = threading.Lock(), set(), []

    def inner(_):
        with lock:
            busy.add(threading.get_ident())
            most.append(len(busy))
        threading.Event().wait(0.002)
        busy.remove(threading.get_ident())
        return threading.get_ident()

    def outer(items):
        with Workers() as workers:
            return set(workers.map(inner, range(items)))

    def run():
        with Workers() as workers:
            return workers.map(outer, [10, 10, 200])

    threads = on_threads(2, run)
    assert len(threads[2]) == max(most) == 2
