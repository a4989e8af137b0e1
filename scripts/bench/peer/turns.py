"""Times forms, each in a process of its own. They compile side by side, and are timed in turn while the rest sleep."""

import importlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection

from .forms import LOOP_MODES, POPULATIONS, Form
from .options import Options

RUNS, RUN_SECONDS = 5, 0.06  # as in timing.lua

Run = Callable[[], int]  # trains, waits for the device, and gives the number of steps
Outcome = float | str  # microseconds a step, or why there is no figure


def microseconds_a_step(run: Run) -> float:
    def timed_run() -> float:
        steps, started = 0, time.perf_counter()
        while steps == 0 or time.perf_counter() - started < RUN_SECONDS:
            steps += run()
        return (time.perf_counter() - started) / steps * 1e6

    timed_run()  # the device has been idle
    return statistics.median(timed_run() for _ in range(RUNS))


def serve(form: Form, device: str, parent: Connection) -> None:
    os.dup2(2, 1)  # a library's chatter stays out of the results
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    os.environ["JAX_PLATFORMS"] = device
    try:
        kind = "loop" if form.mode in LOOP_MODES else "step"
        if form.library == "jax" and form.model in POPULATIONS:
            kind = "population"
        run: Run = importlib.import_module(f"peer.{form.library}_{kind}").prepare(form, device)
        run()
        parent.send(None)
        parent.recv()
        parent.send(microseconds_a_step(run))
        parent.recv()  # sleeps until it is ended: shutting down would disturb the next turn
    except Exception as error:  # one form's failure must not hide the other figures
        parent.send(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")


class Worker:
    def __init__(self, form: Form, device: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.form = form
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(form, device, far_end))
        self.process.start()
        far_end.close()

    def answer(self, deadline: float) -> Outcome | None:
        """None says that the form is ready to be timed."""
        if not self.pipe.poll(max(0, deadline - time.monotonic())):
            self.process.kill()
            return "it took longer than --patience"
        try:
            answer: Outcome | None = self.pipe.recv()
        except (EOFError, ConnectionError):
            return "its process died"
        return answer

    def take_turn(self, patience: float) -> Outcome:
        try:
            self.pipe.send(None)
        except ConnectionError:
            return "its process died"
        return self.answer(time.monotonic() + patience) or "it gave no figure"


def measure(options: Options) -> Iterator[tuple[Form, Outcome]]:
    for first in range(0, len(options.forms), options.jobs):
        workers = [Worker(form, options.device) for form in options.forms[first : first + options.jobs]]
        try:
            deadline = time.monotonic() + options.patience
            failures = [worker.answer(deadline) for worker in workers]
            for worker, failure in zip(workers, failures, strict=True):
                yield worker.form, failure or worker.take_turn(options.patience)
        finally:
            for worker in workers:
                worker.process.kill()
            for worker in workers:
                worker.process.join()


def describe(form: Form, outcome: Outcome) -> str:
    return f"{form.model} {form.name} " + (f"failed: {outcome}" if isinstance(outcome, str) else f"{outcome:.1f}")
