"""Runs a script under the agent in this process, where a failure can be injected at any op, with no wait."""

import builtins
import contextlib
import gc
import sys
import traceback

import pytest

from tfcheck.agent.hooks import Hooks
from tfcheck.agent.internals import private
from tfcheck.agent.loader import Sources
from tfcheck.agent.recovery import routine
from tfcheck.agent.script_hooks import script_hooks
from tfcheck.agent.session import Session

# Ops under these are the agent's own, or run while a graph is traced or a batch is drawn.
BOOKKEEPING = {
    "keep_variables",
    "restore",
    "draw_beforehand",
    "draw",
    "func_graph_from_py_func",
    "_initialize_uninitialized_variables",
    "first_batch",
    "sample",
    "check",
}


class Halted(BaseException):
    pass


class Events(list):
    """Stands in for the outbox."""

    def emit(self, event, **fields):
        self.append({"event": event, **fields})

    def flush(self):
        self.poll()

    def named(self, name):
        return [event for event in self if event["event"] == name]


class Failure:
    """Raises out of memory in place of the `at`-th op of the script's own tries, or just after it for a whole graph.

    A graph that has run to its end is the worst case, since all its updates have landed.
    """

    def __init__(self, at=None, replays_too=0):
        self.at, self.replays_too, self.ops, self.session = at, replays_too, 0, None

    def install(self, hooks, tf):
        def around(original, args, kwargs):
            attempt = self.session and self.session.current_attempt()
            callers = _callers()
            in_step = attempt or any(code.co_filename == routine.__file__ for code in callers)
            if not in_step or any(code.co_name in BOOKKEEPING for code in callers):
                return original(*args, **kwargs)
            names = " ".join(str(each) for each in args[1:3] if isinstance(each, (str, bytes)))
            is_graph = "__inference" in names or "__forward" in names
            if not attempt or attempt.step.plan is None:
                if self.ops + 1 != self.at:
                    result = original(*args, **kwargs)
                    self.ops += 1  # not before: the fast path may decline, and the op then comes again
                    return result
                self.ops += 1
                if is_graph:
                    original(*args, **kwargs)
            elif self.replays_too and (is_graph or "Conv" in names):
                self.replays_too -= 1
            else:
                return original(*args, **kwargs)
            raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor with shape[99,1,1,1]")

        hooks.wrap(private.native, "TFE_Py_FastPathExecute", around)
        hooks.wrap(private.native, "TFE_Py_Execute", around)


def _callers():
    return [frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(2))]


def halt(reason):
    raise Halted(reason)


@contextlib.contextmanager
def agent(on_oom="auto", failure=None):
    tf = pytest.importorskip("tensorflow")
    tf.keras.Model  # noqa: B018 - Keras loads on first use
    gc.freeze()  # each replay collects garbage, which is slow with TensorFlow's own objects among it
    below, events = Hooks(), Events()
    session = Session(events, on_oom, False, halt)
    session.events = events
    if failure:
        failure.session = session
        failure.install(below, tf)
    below.replace(builtins, "__tfcheck__", script_hooks(session))
    session.adapt()
    try:
        yield session
        session.steps.end_step()
        session.health.sample()
        session.flush()
    finally:
        session.hooks.remove()
        below.remove()


def run_source(source, path, session=None):
    """The script's globals. With a `session` it is rewritten, as under `tfcheck run`."""
    path.write_text(source, encoding="utf-8")
    code = Sources({}, session.guard, lambda _: None).compile(str(path)) if session else compile(source, path, "exec")
    scope = {"__name__": "__main__", "__file__": str(path)}
    exec(code, scope)
    return scope
