"""The agent of one process: its parts, and the few things that the adapters tell it."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
import weakref
from typing import Any, Callable, NoReturn, Sequence

from tfcheck.agent.channel import Outbox
from tfcheck.agent.health import Health
from tfcheck.agent.hooks import SHORT_WAYS, Args, Declined, Guard, Hooks, Kwargs
from tfcheck.agent.internals import has_values, in_function, taping, tf, tracing
from tfcheck.agent.networks import Framework
from tfcheck.agent.output import Printed
from tfcheck.agent.pipelines import describe_source
from tfcheck.agent.pixels import Pixels
from tfcheck.agent.placement import Placement
from tfcheck.agent.recovery.attempt import Attempt, Roots
from tfcheck.agent.recovery.calls import NetworkCall
from tfcheck.agent.recovery.graphs import being_traced
from tfcheck.agent.recovery.step import Step
from tfcheck.agent.saves import Saves
from tfcheck.agent.steps import Steps
from tfcheck.agent.tap import Tap
from tfcheck.agent.trained import Trained

# Each package, and the adapter that hooks into it once the script has imported it.
ADAPTERS = {
    "tensorflow": "tensorflow",
    "keras": "keras",
    "tf_keras": "keras",
    "tensorlayer": "tensorlayer",
    "tensorlayerx": "tensorlayerx",
}


class Session:
    def __init__(self, outbox: Outbox, on_oom: str, needs_gpu: bool, halt: Callable[[str], NoReturn]) -> None:
        self.on_oom, self._needs_gpu, self._halt = on_oom, needs_gpu, halt
        self.emit, self.flush = outbox.emit, outbox.flush
        self.guard = Guard(self.emit)
        self.hooks, self.tap = Hooks(self.guard), Tap()
        self.steps = Steps(self.guard, self._stepped, describe_source)
        self.trained = Trained()
        self.pixels = Pixels(self.emit, self.steps)
        self.health = Health(self.emit, self.steps, self.trained, self.pixels)
        self.placement = Placement(self.guard)
        self.saves = Saves(self)
        self.printed = Printed(self.steps)
        self.frameworks: list[Framework] = []
        self.optimizer_types: tuple[type, ...] = ()
        self.frameworks_ready = self.other_workers = self.short_of_memory = False
        self.sees_loops = True  # the script's modules are rewritten
        self.unrecovered: tuple[int, dict[str, Any]] | None = None  # the id of the error, and what is known of it
        self.before_rebuilding: Callable[[], None] = self.trained.let_go
        self.batch: int | None = None
        self.replicas = 1
        self.lost_batches = 0  # failures of a graph that had drawn its batch itself
        self.thread = threading.get_ident()
        self.attempt: Attempt | None = None
        # The same, while it has no snapshot and no plan, as nearly always. The hooks then take their shortcuts.
        self.plain: Attempt | None = None
        self.era = object()  # a step that settled in another is no longer routine
        self._adapted: set[str] = set()
        self._network_steps: weakref.WeakKeyDictionary[Any, Step] = weakref.WeakKeyDictionary()
        self._training = False
        self._sent: Any = None
        outbox.poll = lambda: self.guard("progress", self._send_progress)

    def adapt(self) -> None:
        for package, adapter in ADAPTERS.items():
            if package in sys.modules and "tensorflow" in sys.modules and package not in self._adapted:
                self._adapted.add(package)
                importlib.import_module(f"tfcheck.agent.adapters.{adapter}").install(self, sys.modules[package])

    def current_attempt(self) -> Attempt | None:
        attempt = self.attempt
        if attempt is None or not attempt.is_ours():
            return None
        attempt.was_consulted = True
        return attempt

    def can_begin(self) -> bool:
        """Only an outermost, eager call of the training thread can be run again."""
        free = self.attempt is None and threading.get_ident() == self.thread and "recovery" not in self.guard.retired
        return free and bool(self.guard("recovery", lambda: not tracing() and not taping()))

    def is_routine(self, step: Step) -> bool:
        """Whether `step` may go the short way. A trace ends the era, and a tape is looked for only on a failure."""
        if step.era is not self.era or step.runs >= step.routine_until or self.attempt is not None:
            return False
        return threading.get_ident() == self.thread and not self.steps.at_first_turn()

    def leave_short_ways(self) -> None:
        self.era, self.plain = object(), None

    def short_way_broke(self, error: Exception) -> None:
        self.guard.retire(SHORT_WAYS, error)
        self.leave_short_ways()

    def replayable(self, step: Step, run: Callable[[Attempt], Any], roots: Roots) -> Any:
        attempt, succeeded = self.guard("recovery", Attempt, self, step, roots), False
        if attempt is None:
            raise Declined
        try:
            while True:
                self.start(attempt)
                try:
                    result = run(attempt)
                except BaseException as error:
                    if not self.should_retry(attempt, error):
                        raise
                else:
                    succeeded = True
                    return result
        finally:
            self.finish(attempt, succeeded)

    def replayable_call(self, step: Step, original: Any, args: Args, kwargs: Kwargs) -> Any:
        """For a library's function that holds a whole eager step."""

        def run(attempt: Attempt) -> Any:
            attempt.trains = attempt.recomputable = True
            inputs = _concrete((args, kwargs))
            self.guard("recovery", attempt.notice_inputs, inputs)
            if not step.runs:
                self.guard("pixels", self.pixels.first_batch, inputs)
            self.work_begins()
            return original(*args, **kwargs)

        return self.replayable(step, run, lambda: ([*args, *kwargs.values()], ()))

    def work_begins(self, measurable: bool = True) -> None:
        self.guard("counters", self.steps.work_begins, measurable)

    def start(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.guard("recovery", attempt.start)

    def should_retry(self, attempt: Attempt, error: BaseException) -> bool:
        return bool(self.guard("recovery", attempt.failed, error))

    def finish(self, attempt: Attempt, succeeded: bool) -> None:
        self.attempt = None
        attempt.stop()
        if self.placement.watching:
            self.placement.end(trained=attempt.trains)
        if attempt.trains and self.batch is None:
            self.guard("batch size", self.saw_batch, attempt.batch, attempt.shape)
        if succeeded:
            self.guard("recovery", attempt.succeeded)
            if attempt.updated:
                self.guard("counters", self.steps.update)

    def network_call(self, framework: Framework, original: Any, args: Args, kwargs: Kwargs) -> Any:
        network, attempt = args[0], self.current_attempt()
        self.guard("networks", self._saw_network, framework, network, attempt, args, kwargs)
        if attempt is not None:
            return self._call_in_attempt(attempt, framework, original, args, kwargs)
        if not self.can_begin() or not self.guard("networks", _concrete, (args[1:], kwargs)):
            return original(*args, **kwargs)
        self.work_begins()

        def run(attempt: Attempt) -> Any:
            attempt.recomputable = True
            self.guard("recovery", attempt.notice_inputs, _concrete((args[1:], kwargs)))
            return self._call_in_attempt(attempt, framework, original, args, kwargs)

        step = self._network_steps.get(network) or self._network_steps.setdefault(network, Step())
        return self.replayable(step, run, lambda: ([network], ()))

    def takes_gradient(self, target: Any, weight: Any) -> None:
        attempt = self.current_attempt()
        if tracing():
            for traits in being_traced():
                traits.trains = True
                traits.targets.append((target, id(weight)))
            return
        self.health.saw_loss(target, weight)
        if attempt is not None:
            attempt.updated = True
        elif self.attempt is None:
            self.thread = threading.get_ident()

    def updates_weights(self, optimizer: Any, gradients: Sequence[Any], variables: Sequence[Any]) -> None:
        groups, attempt = self.trained.groups(optimizer, gradients, variables), self.current_attempt()
        if tracing():
            if not in_function() and not self.trained.unreadable:
                self.trained.unreadable = True
                self.emit("session-graph")
            for traits in being_traced():
                traits.trains = True
                traits.updates.update(dict.fromkeys(groups))
            return
        for group in groups:
            group.applied += 1
        if attempt is not None:
            attempt.updated = True
        else:
            self.training_begins()
            self.guard("counters", self.steps.update)

    def training_begins(self) -> None:
        """A step on the CPU can take minutes, so where TensorFlow has no GPU at all, none is waited for."""
        if not self._training:
            self._training = True
            self.emit("training")
            if not tracing():
                self.guard("undo", self.tap.check)
            gpus = self.guard("placement", lambda: len(tf.config.experimental.list_logical_devices("GPU")))
            if gpus == 0:
                self._placed({}, gpus)
            self.flush()

    def stop(self, reason: str, **fields: Any) -> NoReturn:
        self.emit("stopped", reason=reason, **fields)
        self._halt(reason)

    def _call_in_attempt(
        self, attempt: Attempt, framework: Framework, original: Any, args: Args, kwargs: Kwargs
    ) -> Any:
        plan, lean = attempt.step.plan, attempt.lean
        if attempt.journal is not None and not attempt.network_depth and not tracing():
            self.guard("undo", attempt.journal.keep_attributes, framework.volatile(args[0]))
        attempt.network_depth += 1
        try:
            if plan is None or lean is None or attempt.in_piece:
                return original(*args, **kwargs)
            call = NetworkCall(framework, original, args, kwargs)
            return plan.run(call, lean, self.tap, self.guard, call.run, functools.partial(_in_piece, attempt, call))
        finally:
            attempt.network_depth -= 1

    def _saw_network(
        self, framework: Framework, network: Any, attempt: Attempt | None, args: Args, kwargs: Kwargs
    ) -> None:
        self.trained.called(network, framework)
        if tracing():
            batch = NetworkCall(framework, None, args, kwargs).batch
            for traits in being_traced():
                traits.calls_networks, traits.batch = True, traits.batch or batch
        elif attempt is not None:
            self.work_begins()
            if attempt.batch is None and (self.batch is None or attempt.journal is not None):
                attempt.batch = NetworkCall(framework, None, args, kwargs).batch
                if attempt.trains:
                    self.saw_batch(attempt.batch, attempt.shape)

    def saw_batch(self, given_to_network: int | None, largest_input: Sequence[int]) -> None:
        """Sent at once, since the kernel may kill the first step."""
        sizes = [size for size in (given_to_network, *largest_input[:1]) if size]
        if sizes and self.batch is None:
            self.batch = sizes[0]
            self.emit("batch-size", sizes=sizes, replicas=self.replicas)
            self.flush()

    def _stepped(self) -> None:
        if self.placement.ops:
            self.guard("placement", self._judge_placement)
        if self.steps.total >= self.health.due and self.attempt is None:
            self.guard("health", self.health.sample)

    def _judge_placement(self) -> None:
        self._placed(self.placement.take(), len(tf.config.experimental.list_logical_devices("GPU")))

    def _placed(self, ops: dict[str, dict[str, int]], gpus: int) -> None:
        # The script may have changed these since it started. No other variable is sent.
        names = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "TF_MIN_GPU_MULTIPROCESSOR_COUNT")
        self.emit("placement", ops=ops, gpus=gpus, variables={name: os.environ.get(name) for name in names})
        # Only at the start: a later phase on the CPU is reported, but is no reason to lose the earlier ones.
        if self._needs_gpu and set(ops) <= {"CPU"} and self.steps.total <= 1:
            self.stop("cpu")
        self.flush()

    def _send_progress(self) -> None:
        progress = {"steps": self.steps.total, "phases": [phase.facts() for phase in self.steps.phases[-4:]]}
        printed = self.printed.take()
        if progress != self._sent:
            self._sent = progress
            self.emit("progress", **progress, phase=self.steps.phase and self.steps.phase.number)
        if printed["lines"]:
            self.emit("printed", **printed)


def _in_piece(attempt: Attempt, call: NetworkCall, inputs: Sequence[Any]) -> Any:
    attempt.in_piece = True
    try:
        return call.run(inputs)
    finally:
        attempt.in_piece = False


def _concrete(structure: Any) -> list[Any]:
    return [each for each in tf.nest.flatten(structure) if has_values(each)]
