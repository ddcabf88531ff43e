"""Letting a tape's backward pass end tidily when memory runs out.

The tape's C++ takes errors badly. In 2.15 and before, one from a gradient function leaks every gradient that is under
way. One from the sum of two gradients becomes some other error, or is lost, and a gradient with it. So the error is
held back while the rest of the pass does nothing, and is raised once the tape has returned.
"""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable

from tfcheck.agent.hooks import Args, Kwargs
from tfcheck.agent.internals import private, tf


class _Pass:
    def __init__(self, may_skip: bool) -> None:
        self.may_skip = may_skip
        self.error: Exception | None = None


class _UnderWay(threading.local):
    def __init__(self) -> None:
        self.passes: list[_Pass] = []


_under_way = _UnderWay()


def tidy_gradient(original: Any, args: Args, kwargs: Kwargs) -> Any:
    register, plain = private.native.TFE_Py_RegisterGradientFunction, private.backprop._gradient_function
    passes = _under_way.passes
    # Asked for zeros in place of missing gradients, TensorFlow crashes on Keras 3's variables.
    passes.append(_Pass(may_skip=len(args) <= 4 and "unconnected_gradients" not in kwargs))
    register(lambda *given: holding_back(plain, given[2], *given))
    math_ops, add_n = private.backprop.gen_math_ops, _plain_sum()
    math_ops.add_n = functools.partial(_tidy_sum, add_n)
    try:
        return original(*args, **kwargs)
    finally:
        held = passes.pop().error
        if not passes:
            register(plain)
            math_ops.add_n = add_n
        if held is not None:
            raise held from None  # in place of whatever the tape made of the missing gradients


def holding_back(backward: Callable[..., Any], input_count: int, *given: Any, must_skip: bool = False) -> Any:
    if not _under_way.passes:
        return backward(*given)
    current = _under_way.passes[-1]
    if current.error is None:
        try:
            return backward(*given)
        except tf.errors.ResourceExhaustedError as error:
            current.error = error
    if not current.may_skip and not must_skip:
        raise current.error
    return [None] * input_count


@functools.lru_cache(maxsize=None)
def _plain_sum() -> Any:
    return private.backprop.gen_math_ops.add_n


def _tidy_sum(add_n: Any, inputs: Any, name: str | None = None) -> Any:
    total = holding_back(lambda: [add_n(inputs, name=name)], 1, must_skip=True)[0]
    return inputs[0] if total is None else total  # any gradient of the right shape, as the result is thrown away
