"""Keras's own training loop, told to the counters as if it were the script's."""

from __future__ import annotations

import math
import sys
from typing import Any, Callable

from tfcheck.agent.frames import caller, name_in_script
from tfcheck.agent.hooks import Args, Kwargs
from tfcheck.agent.recovery.step import Step
from tfcheck.agent.session import Session
from tfcheck.agent.steps import Loop


class _Fit:
    def __init__(self, model: Any, data: Any) -> None:
        self.model, self.data, self.where = model, data, caller()
        self.epochs: Loop | None = None
        self.batches: Loop | None = None
        self.begun = False
        self.handler: Any = None  # Keras 2's, of the training data
        self.lost_batches = 0  # before this epoch


class Fits:
    def __init__(self, session: Session, is_keras3: bool) -> None:
        self._session, self._is_keras3 = session, is_keras3
        self._fits: list[_Fit] = []
        self._eager_steps: dict[int, Step] = {}
        self._checked: set[int] = set()

    def install(self, package: Any) -> None:
        hooks = self._session.hooks
        callbacks = sys.modules[package.callbacks.History.__module__]
        lists = getattr(package.callbacks, "CallbackList", None) or callbacks.CallbackList
        self._before(lists, "on_epoch_begin", self._epoch_begins)
        self._before(lists, "on_epoch_end", self._epoch_ends)
        self._before(lists, "on_train_batch_begin", self._batch_begins)
        self._before(package.Model, "train_on_batch", self._trains)
        for name in ("predict", "predict_on_batch", "test_on_batch"):
            self._before(package.Model, name, lambda *_: self._session.work_begins())
        hooks.wrap(package.Model, "fit", self._fit)
        adapters = getattr(sys.modules[package.Model.__module__], "data_adapter", None)
        handler = getattr(adapters, "DataHandler", None)
        if handler is not None:
            self._before(handler, "enumerate_epochs", self._takes_data)
        if hasattr(package.Model, "train_step"):
            hooks.wrap(package.Model, "train_step", self._train_step)

    def _before(self, owner: Any, name: str, observe: Callable[..., None]) -> None:
        guard = self._session.guard

        def make_hook(original: Any) -> Any:
            def hook(*args: Any, **kwargs: Any) -> Any:
                guard("fit", observe, *args, *kwargs.values())
                return original(*args, **kwargs)

            return hook

        self._session.hooks.put(owner, name, make_hook)

    def _fit(self, original: Any, args: Args, kwargs: Kwargs) -> Any:
        fit = _Fit(args[0], args[1] if len(args) > 1 else kwargs.get("x"))
        self._fits.append(fit)
        try:
            history = original(*args, **kwargs)
            if fit.epochs:
                self._session.guard("fit", self._session.steps.exhausted, fit.epochs)
            return history
        finally:
            self._fits.remove(fit)
            for loop in filter(None, (fit.batches, fit.epochs)):
                self._session.guard("fit", self._session.steps.leave, loop)

    def _train_step(self, original: Any, args: Args, kwargs: Kwargs) -> Any:
        """Under `run_eagerly`, Keras's own step is an eager one that no rewriting has reached."""
        if not self._session.can_begin():
            return original(*args, **kwargs)
        step = self._eager_steps.get(id(args[0])) or self._eager_steps.setdefault(id(args[0]), Step(caller()))
        return self._session.replayable_call(step, original, args, kwargs)

    def _takes_data(self, handler: Any) -> None:
        if self._fits and not self._fits[-1].begun:
            self._fits[-1].handler = handler

    def _epoch_begins(self, callbacks: Any, epoch: int, *_: Any) -> None:
        if not self._fits:
            return
        fit, steps = self._fits[-1], self._session.steps
        params = getattr(callbacks, "params", None) or {}
        if not fit.begun:
            fit.begun = True
            self._check_trainable(fit.model)
            epochs = range(epoch, params.get("epochs") or epoch + 1)
            # One epoch at a time, from a loop of the script's, is that loop's epoch.
            if len(epochs) > 1 or not steps.within_loop():
                fit.epochs = Loop(f"{fit.where} epochs", epochs)
                steps.enter(fit.epochs)
        if fit.epochs:
            steps.turn(fit.epochs)
        fit.lost_batches = self._session.lost_batches
        fit.batches = loop = Loop(fit.where, fit.data)
        loop.steps_per_turn = _steps_per_execution(fit.model)
        # A script may give a NumPy number, or the float of `np.ceil`.
        loop.most_steps = math.ceil(min(params.get("steps") or loop.most_steps, loop.most_steps))
        steps.enter(loop)

    def _batch_begins(self, *_: Any) -> None:
        if self._fits and self._fits[-1].batches:
            self._session.steps.turn(self._fits[-1].batches)

    def _epoch_ends(self, callbacks: Any, epoch: int, logs: Any = None) -> None:
        session = self._session
        fit = self._fits[-1] if self._fits else None
        if fit and fit.batches:
            session.steps.leave(fit.batches)
        if fit and fit.handler and session.lost_batches > fit.lost_batches:
            # A lost batch makes the epoch short, which Keras 2 takes for a reason to end the whole training.
            fit.handler._insufficient_data = False
        values = {name: float(value) for name, value in (logs or {}).items() if getattr(value, "shape", ()) == ()
                  and hasattr(value, "__float__")}  # fmt: skip
        session.emit("values", step=session.steps.total, values=values, source="keras")

    def _trains(self, model: Any, *_: Any) -> None:
        self._session.work_begins()
        self._check_trainable(model)

    def _check_trainable(self, model: Any) -> None:
        """Keras 2 remembers what was trainable at `compile`. Keras 3 looks when it traces."""
        if id(model) not in self._checked:
            self._checked.add(id(model))
            if self._is_keras3:
                is_frozen = not model.trainable_weights and model.train_function is None
            else:
                is_frozen = not getattr(model, "_compiled_trainable_state", {}).get(model, True)
            if is_frozen and model.weights:
                evidence = f"it has {len(model.weights)} weights, and none was trainable when Keras was to train it"
                name = name_in_script(model) or model.name
                self._session.emit("frozen", network=name, reason="not-trainable", evidence=evidence, where=caller())


def _steps_per_execution(model: Any) -> int:
    """A number in Keras 3, and a variable in Keras 2, whose older releases keep it private."""
    steps = getattr(model, "_steps_per_execution", getattr(model, "steps_per_execution", None))
    return 1 if steps is None else int(steps)
