"""The job loop's order of submission, idle work, epoch reports and behavior on errors, without workers."""

import random
from concurrent.futures import Future

import numpy as np
import pytest

from ntbench.data.tasks.epoch import Epoch
from ntbench.errors import JobRequeueError, WorkerLostError
from ntbench.experiment.execution import job_loop
from ntbench.experiment.execution.epoch_reports import EpochReport
from ntbench.experiment.execution.job_loop import JobHandler, JobLoop
from ntbench.experiment.execution.pool import InlinePool, WorkerPool
from ntbench.experiment.execution.worker_context import WorkerContext


class FakePool(WorkerPool):
    """A job is a function that receives its future, and may complete it or call its `on_report`."""

    def __init__(self, capacity):
        self.capacity = capacity

    def get_worker_count(self):
        return self.capacity

    def submit(self, job, on_report):
        future = Future()
        future.on_report = on_report
        job(future)
        return future

    def get_result(self, future):
        return future.result()

    def close(self):
        pass


class RecordingHandler(JobHandler):
    """Appends each result to `events`, and "idle" for each of the `idle_tasks` that it runs."""

    def __init__(self, idle_tasks=()):
        self.events = []
        self.running_curves = []  # for each iteration, the curves of the running jobs by key
        self.idle_tasks = list(idle_tasks)

    def record_result(self, key, job, result):
        self.events.append(result)
        return []

    def make_crash_result(self, key, job, reason):
        return f"crashed: {reason}"

    def end_iteration(self, running_jobs):
        self.running_curves.append({running_job.key: list(running_job.curve) for running_job in running_jobs})

    @property
    def has_idle_work(self):
        return bool(self.idle_tasks)

    def do_idle_work(self):
        self.events.append("idle")
        self.idle_tasks.pop()()

    def flush_idle_work(self):
        while self.idle_tasks:
            self.do_idle_work()


def make_job(*outcomes):
    """Return a job for a FakePool that has the next of `outcomes` each time it is submitted."""
    remaining_outcomes = iter(outcomes)

    def complete_future(future):
        outcome = next(remaining_outcomes)
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)

    return complete_future


def run_jobs(pool, handler, jobs):
    JobLoop(pool, handler).run_jobs(enumerate(jobs))


def test_job_loop_submits_requeued_job_first():
    handler = RecordingHandler()
    run_jobs(FakePool(capacity=1), handler, [make_job(JobRequeueError(), "first"), make_job("second")])
    assert handler.events == ["first", "second"]


def test_job_loop_records_crash_result_when_worker_is_lost():
    handler = RecordingHandler()
    run_jobs(FakePool(capacity=1), handler, [make_job(WorkerLostError("SIGKILL")), make_job("second")])
    assert handler.events == ["crashed: SIGKILL", "second"]


def test_job_loop_records_finished_results_when_interrupted():
    def leave_unfinished(future):
        pass

    def interrupt(future):
        raise KeyboardInterrupt

    handler = RecordingHandler()
    with pytest.raises(KeyboardInterrupt):
        run_jobs(FakePool(capacity=3), handler, [make_job("finished"), leave_unfinished, interrupt])
    assert handler.events == ["finished"]


def test_job_loop_does_idle_work_only_while_no_result_is_available():
    slow_futures = []
    handler = RecordingHandler(idle_tasks=[lambda: slow_futures[0].set_result("slow")])
    run_jobs(FakePool(capacity=2), handler, [slow_futures.append, make_job("first"), make_job("second")])
    assert handler.events == ["first", "second", "idle", "slow"]


def test_job_loop_flushes_idle_work_before_inline_job():
    handler = RecordingHandler(idle_tasks=[lambda: None])
    run_jobs(InlinePool(WorkerContext(graphs=None)), handler, [lambda context: "result"])
    assert handler.events == ["idle", "result"]


def test_job_loop_wakes_without_result_and_follows_curve_through_restart(monkeypatch):
    monkeypatch.setattr(job_loop, "_WAKE_INTERVAL_SECONDS", 0.001)
    futures = []
    reports = [
        EpochReport(),
        EpochReport(0, [(1, 2, 3), (4, 5, 6)]),
        EpochReport(),  # The job restarts.
        EpochReport(2, [(7, 8, 9)]),  # a late report of the first attempt
        EpochReport(0, [(1, 2, 3)]),
    ]

    class ReportingHandler(RecordingHandler):
        def record_result(self, key, job, result):
            futures[0].on_report(EpochReport())  # A report can arrive after the result.
            return []

        def end_iteration(self, running_jobs):
            super().end_iteration(running_jobs)
            if reports:
                futures[0].on_report(reports.pop(0))
            elif not futures[0].done():
                futures[0].set_result(None)

    handler = ReportingHandler()
    run_jobs(FakePool(capacity=1), handler, [futures.append])
    first, second = Epoch(1, 2, 3), Epoch(4, 5, 6)
    assert handler.running_curves == [{}, {0: []}, {0: [first, second]}, {0: []}, {0: []}, {0: [first]}, {}]


def test_job_loop_marks_job_done_while_the_handler_is_busy():
    futures = []
    done_flags = []

    def finish_job():
        futures[0].on_report(EpochReport())
        done_flags.extend(running_job.is_done for running_job in loop.get_running_jobs())
        futures[0].set_result(None)
        done_flags.extend(running_job.is_done for running_job in loop.get_running_jobs())

    loop = JobLoop(FakePool(capacity=1), RecordingHandler(idle_tasks=[finish_job]))
    loop.run_jobs([(0, futures.append)])
    assert done_flags == [False, True]


def test_job_loop_ends_iterations_within_inline_job_and_preserves_its_random_draws(monkeypatch):
    monkeypatch.setattr(job_loop, "_WAKE_INTERVAL_SECONDS", 0)

    class DrawingHandler(RecordingHandler):
        def end_iteration(self, running_jobs):
            super().end_iteration(running_jobs)
            random.random()
            np.random.random()

    def draw_after_epoch(context):
        random.seed(0)
        np.random.seed(0)
        context.report_epoch(Epoch(1, 2, 3))
        return random.random(), np.random.random()

    handler = DrawingHandler()
    run_jobs(InlinePool(WorkerContext(graphs=None)), handler, [draw_after_epoch])
    assert handler.running_curves == [{0: []}, {0: [Epoch(1, 2, 3)]}, {}]
    assert handler.events == [(random.Random(0).random(), np.random.RandomState(0).random())]
