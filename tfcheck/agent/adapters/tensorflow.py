"""TensorFlow itself: functions, tapes, checkpoints, strategies and TF1 sessions."""

from __future__ import annotations

import functools
import sys
import weakref
from threading import get_ident
from time import perf_counter
from typing import Any

from tfcheck.agent.adapters import keras
from tfcheck.agent.adapters.optimizers import watch_minimize, watch_updates
from tfcheck.agent.frames import caller
from tfcheck.agent.hooks import Args, Kwargs
from tfcheck.agent.internals import is_variable, np, private, release, tf, tracing
from tfcheck.agent.pipelines import describe_source
from tfcheck.agent.recovery.backward import tidy_gradient
from tfcheck.agent.recovery.failures import describe_failure, is_device_oom
from tfcheck.agent.recovery.functions import Functions
from tfcheck.agent.recovery.step import Step
from tfcheck.agent.session import Session
from tfcheck.agent.shortcuts import to_gradient


def install(session: Session, package: Any) -> None:
    guard = session.guard
    session.emit("tensorflow", version=getattr(package, "__version__", None))
    guard("tf.function steps", Functions(session).install, session.hooks)
    for probe, watch in (
        ("tapes", _watch_tapes),
        ("saves", _watch_saves),
        ("strategies", _watch_strategies),
        ("TF1 sessions", _watch_sessions),
        ("PSNR", _watch_psnr),
        ("new variables", _watch_variables),
        ("Keras", _watch_bundled_keras),
    ):
        guard(probe, watch, session)
    if not session.sees_loops:
        guard("tf.data", _watch_iterators, session)
    session.frameworks_ready = True


def _watch_tapes(session: Session) -> None:
    def around(original: Any, args: Args, kwargs: Kwargs) -> Any:
        session.guard("tapes", _report_gradient, session, args, kwargs)
        attempt = session.current_attempt()
        may_fail = attempt is not None and (attempt.journal or attempt.lean) and not tracing()
        return tidy_gradient(original, args, kwargs) if may_fail else original(*args, **kwargs)

    session.hooks.wrap(tf.GradientTape, "gradient", around, functools.partial(to_gradient, session))
    watch_updates(session, tf.compat.v1.train.Optimizer, "apply_gradients")
    watch_minimize(session, tf.compat.v1.train.Optimizer)


def _report_gradient(session: Session, args: Args, kwargs: Kwargs) -> None:
    """A gradient by something other than weights, as for a penalty or a saliency map, is no training."""
    target = args[1] if len(args) > 1 else kwargs.get("target")
    first = args[2] if len(args) > 2 else kwargs.get("sources")
    while isinstance(first, (list, tuple, dict)) and first:
        first = next(iter(first.values())) if isinstance(first, dict) else first[0]
    if is_variable(first):
        session.takes_gradient(target, first)


def _watch_saves(session: Session) -> None:
    for owner, name in (
        (tf.train.Checkpoint, "write"),
        (tf.train.Checkpoint, "save"),
        (tf.train.CheckpointManager, "save"),
        (tf.saved_model, "save"),
    ):
        session.saves.watch(session.hooks, owner, name)
    for name in ("save", "savez", "savez_compressed"):
        session.saves.watch(session.hooks, sys.modules["numpy"], name, sure=False)


def _watch_strategies(session: Session) -> None:
    steps: dict[str | None, Step] = {}

    def created(original: Any, args: Args, kwargs: Kwargs) -> None:
        original(*args, **kwargs)
        session.guard("strategies", _saw_strategy, session, args[0].extended)

    def run(original: Any, args: Args, kwargs: Kwargs) -> Any:
        """Replicas wait for each other, so an eager step is replayed on all of them or on none."""
        is_function = isinstance([*args[1:], kwargs.get("fn")][0], private.function.Function)
        if is_function or not session.can_begin() or args[0].num_replicas_in_sync == 1:
            return original(*args, **kwargs)
        where = caller()
        return session.replayable_call(steps.setdefault(where, Step(where)), original, args, kwargs)

    base = getattr(private.distribute, "StrategyBase", tf.distribute.Strategy)
    session.hooks.wrap(base, "__init__", created)
    session.hooks.wrap(base, "run" if hasattr(base, "run") else "experimental_run_v2", run)


def _saw_strategy(session: Session, extended: Any) -> None:
    session.replicas = max(session.replicas, len(getattr(extended, "_devices", ())))
    session.other_workers = session.other_workers or getattr(extended, "_num_workers", 1) > 1


def _watch_sessions(session: Session) -> None:
    """A TF1 graph cannot be replayed, but its steps can be counted, and its batch seen for a restart."""
    updates: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()

    def trains(fetch: Any) -> bool:
        if not isinstance(fetch, tf.Operation):
            return False
        if fetch not in updates:
            updates[fetch] = any(fetch is each for each in fetch.graph.get_collection("train_op")) or _applies(fetch)
        return updates[fetch]

    def begins(args: Args, kwargs: Kwargs) -> bool:
        fetches, feeds = [*args[1:], *(kwargs[name] for name in ("fetches", "feed_dict") if name in kwargs), None][:2]
        if not any(map(trains, tf.nest.flatten(fetches))):
            return False
        session.training_begins()
        arrays = [each for each in (feeds or {}).values() if isinstance(each, np.ndarray) and each.ndim > 1]
        session.saw_batch(None, max(arrays, key=np.size).shape if arrays else ())
        return True

    def failed(error: Exception) -> None:
        if is_device_oom(error):
            because = {"during": "step", "not_recovered_because": "a TF1 session's graph cannot be run in pieces"}
            session.unrecovered = (id(error), {**describe_failure(session, error), **because})

    def run(original: Any, args: Args, kwargs: Kwargs) -> Any:
        is_step = session.guard("TF1 sessions", begins, args, kwargs)
        session.work_begins()
        try:
            result = original(*args, **kwargs)
        except Exception as error:
            if is_step:
                session.guard("TF1 sessions", failed, error)
            raise
        if is_step:
            session.guard("counters", session.steps.update)
        return result

    session.hooks.wrap(tf.compat.v1.Session.__base__, "run", run)


def _applies(op: Any, depth: int = 3) -> bool:
    return "Apply" in op.type or (depth > 0 and any(_applies(each, depth - 1) for each in op.control_inputs))


def _watch_psnr(session: Session) -> None:
    def around(original: Any, args: Args, kwargs: Kwargs) -> Any:
        result = original(*args, **kwargs)
        *images, max_val = [*args, *(kwargs[name] for name in ("a", "b", "max_val") if name in kwargs)][:3]
        session.guard("PSNR", session.pixels.saw_psnr, result, images, max_val)
        return result

    session.hooks.wrap(tf.image, "psnr", around)


def _watch_iterators(session: Session) -> None:
    """Where the script's loop cannot be seen, the wait for its batches shows in `tf.data`'s iterator."""
    steps, iterators = session.steps, private.iterators
    pipelines: dict[int, dict[str, Any]] = {}  # by the iterator's id. One from an earlier cell is not known

    def created(original: Any, args: Args, kwargs: Kwargs) -> None:
        original(*args, **kwargs)
        source = args[1] if len(args) > 1 else kwargs.get("dataset")
        if source is not None and steps.phase is None and not tracing():
            pipelines[id(args[0])] = session.guard("pipelines", describe_source, source)

    def timed(original: Any) -> Any:
        def draw(iterator: Any) -> Any:
            began = perf_counter()
            batch = original(iterator)
            if get_ident() == session.thread:
                steps.drew(perf_counter() - began, pipelines.get(id(iterator)))
            return batch

        return draw

    kind = getattr(iterators, "OwnedIterator", None) or iterators.IteratorV2
    session.hooks.wrap(kind, "__init__", created)
    session.hooks.put(kind, "__next__", timed)


def _watch_variables(session: Session) -> None:
    """A script that builds new networks must get back the memory of the old ones, which we hold for a rescue."""

    def around(original: Any, args: Args, kwargs: Kwargs) -> None:
        is_weight = kwargs.get("trainable") is not False and not session.saves.is_saving  # a save may make copies
        if session.trained.held and is_weight and session.current_attempt() is None:
            session.guard("rescue", session.before_rebuilding)
        original(*args, **kwargs)

    session.hooks.wrap(private.variables.ResourceVariable, "__init__", around)


def _watch_bundled_keras(session: Session) -> None:
    """Up to 2.5, Keras is a part of TensorFlow and no package of its own."""
    if release() < (2, 6):
        keras.install(session, tf.keras)
