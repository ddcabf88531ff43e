"""Trains by turns with the agent's hooks and without, so that both meet the same noise.

Arguments: the shape of step, the network, the side of the images and the number of turns that are counted.
Unless under `tfcheck run`, it uses `watch()`.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import inspect
import itertools
import json
import os
import sys
from time import perf_counter, thread_time
from typing import Any, Callable

import numpy as np
import psutil

import tfcheck
from tfcheck.agent.channel import Outbox
from tfcheck.agent.hooks import Hooks

# The first step of a turn follows the switch, and the last holds it. Neither is counted.
TURN_STEPS, WARM_UP_TURNS = 7, 10
TURNS = WARM_UP_TURNS + int(sys.argv[4])
STEPS = 2 * TURNS * TURN_STEPS
LAST_STEPS = TURN_STEPS * TURNS  # all watched, to measure what is done beside the script


class Clock:
    """Stops within each function that the agent wraps. It is wound the same way on both sides, so its cost cancels."""

    def __init__(self) -> None:
        self.watched, self.seconds = True, 0.0
        self.readings: list[tuple[float, float]] = []
        self.thread_seconds = 0.0
        self.beside: list[tuple[float, float]] = []
        self._running, self._since = [True], perf_counter()

    def timed(self, function: Callable[..., Any], running: bool) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            self._wind()
            self._running.append(running)
            try:
                return function(*args, **kwargs)
            finally:
                self._wind()
                self._running.pop()

        call.__module__ = "tensorflow"  # or AutoGraph would convert it
        return call

    def around_hook(self, put_in: Callable[..., None]) -> Callable[..., None]:
        def put_in_timed(hooks: Hooks, owner: Any, name: str, *given: Any) -> None:
            bare = self.timed(getattr(owner, name), running=False)
            hooks.replace(owner, name, bare)
            put_in(hooks, owner, name, *given)
            sides = [self.timed(each, running=True) for each in (bare, getattr(owner, name))]
            either = functools.wraps(sides[0])(lambda *args, **kwargs: sides[self.watched](*args, **kwargs))
            hooks.replace(owner, name, either)

        return put_in_timed

    def step_begins(self) -> None:
        self._wind()
        self.readings.append((self._since, self.seconds))
        turns, within = divmod(len(self.readings), TURN_STEPS)
        if not within and turns <= 2 * TURNS:
            self.watched = turns % 2 == 0
            sys.stdout.write = WRITE[self.watched]
        if len(self.readings) in (STEPS, STEPS + LAST_STEPS):
            self.beside.append((self.thread_seconds, sum(psutil.Process(os.getppid()).cpu_times()[:2])))

    def around_flush(self, flush: Callable[[Outbox], None]) -> Callable[[Outbox], None]:
        def timed_flush(outbox: Outbox) -> None:
            began = thread_time()
            flush(outbox)
            self.thread_seconds += thread_time() - began

        return timed_flush

    def _wind(self) -> None:
        now = perf_counter()
        self.seconds += (now - self._since) * self._running[-1]
        self._since = now


clock, watching = Clock(), contextlib.ExitStack()
Hooks.put, Outbox.flush = clock.around_hook(Hooks.put), clock.around_flush(Outbox.flush)
if "__tfcheck__" not in vars(builtins):
    watching.enter_context(tfcheck.watch(allow_cpu=True))
WRITE = (functools.partial(type(sys.stdout).write, sys.stdout), sys.stdout.write)

import tensorflow as tf  # noqa: E402 - which the agent then hooks into

shape, network, side = *sys.argv[1:3], int(sys.argv[3])
conv = functools.partial(tf.keras.layers.Conv2D, kernel_size=3, padding="same")
image = tf.keras.Input((side, side, 3))
features = conv(16, activation="relu")(image)
generator = tf.keras.Model(image, conv(3)(features if network == "plain" else features + conv(16)(features)))
discriminator = tf.keras.Model(image, conv(1, strides=2)(image))
# Keras 2's legacy optimizer makes the shortest eager step.
optimizers = tf.keras.optimizers if hasattr(tf.keras, "ops") else tf.keras.optimizers.legacy
g_optimizer, d_optimizer = optimizers.Adam(), optimizers.Adam()
data = tf.data.Dataset.from_tensors((tf.random.uniform([8, side, side, 3]),) * 2).repeat()


def plain(lr: Any, hr: Any) -> Any:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((generator(lr) - hr) ** 2)
    g_optimizer.apply_gradients(zip(tape.gradient(loss, generator.trainable_weights), generator.trainable_weights))
    return loss


def gan(lr: Any, hr: Any) -> Any:
    with tf.GradientTape(persistent=True) as tape:
        sr = generator(lr)
        fake, real = discriminator(sr), discriminator(hr)
        g_loss = tf.reduce_mean((sr - hr) ** 2) + 1e-3 * tf.reduce_mean((fake - 1) ** 2)
        d_loss = tf.reduce_mean((real - 1) ** 2 + fake**2)
    for optimizer, net, loss in ((g_optimizer, generator, g_loss), (d_optimizer, discriminator, d_loss)):
        optimizer.apply_gradients(zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights))
    return g_loss


def train(step: Callable[..., Any], steps: int) -> None:
    for number, (lr, hr) in enumerate(itertools.islice(batches, steps)):
        print(f"step {number}/{steps} loss: {step(lr, hr):.4f}")
        clock.step_begins()
        if steps_alone and not clock.watched:
            alone["train"](steps_alone, TURN_STEPS)


if shape == "fit":
    generator.compile(g_optimizer, "mse")
    ticks = tf.keras.callbacks.LambdaCallback(on_train_batch_begin=lambda *_, **__: clock.step_begins())
    generator.fit(data, steps_per_epoch=STEPS + LAST_STEPS, verbose=0, callbacks=[ticks])
else:
    batches = iter(clock.timed(iter(data).__next__, running=False), None)
    alone = dict(globals())  # holds the same functions, as they are without our rewriting
    exec("".join(map(inspect.getsource, (plain, gan, train))), alone)
    steps_watched, steps_alone = globals()[network], alone[network]
    if shape == "traced":
        steps_watched = steps_alone = tf.function(steps_watched)
    alone.update(steps_alone=None)
    train(steps_watched, STEPS // 2 + LAST_STEPS)
watching.close()
thread, supervisor = np.diff(clock.beside, axis=0)[0] / LAST_STEPS
readings = np.reshape(clock.readings[:STEPS], (TURNS, 2, TURN_STEPS, 2))[WARM_UP_TURNS:]
watched, unwatched = np.moveaxis(readings[:, :, -2] - readings[:, :, 0], 1, 0) / (TURN_STEPS - 2)
added, hooks = np.transpose(watched - unwatched).tolist()
result = {"alone": unwatched[:, 0].tolist(), "added": added, "hooks": hooks}
print(json.dumps({**result, "thread": thread, "supervisor": supervisor}))
