"""Imports TensorFlow and computes on each device. Each step is written down before it starts, in case it crashes."""

from __future__ import annotations

import json
import os
import sys
import time
import traceback
from typing import Any, Callable

Emit = Callable[..., None]
Trial = Callable[[Any], Any]
SAMPLED = 16  # values kept of each seeded result
TIMED_SHAPE = (16, 96, 96, 64)  # one layer of an SRGAN generator


def main() -> None:
    with open(sys.argv[1], "w", encoding="utf-8", buffering=1) as events:
        probe(lambda **event: print(json.dumps(event), file=events), seeded="--seeded" in sys.argv)
    sys.stderr.flush()
    os._exit(0)  # TensorFlow takes a good part of a second to shut down


def probe(emit: Emit, *, seeded: bool) -> None:
    try:
        import tensorflow as tf

        emit(imported=tf.__version__)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        emit(import_error=_root_cause(error))
        return
    gpus = _start(tf, emit)
    if gpus is None:
        return
    expected = try_device(tf, "CPU:0", {}, emit)
    working = [gpu for gpu in gpus if expected and try_device(tf, gpu, expected, emit)]
    if seeded and expected:
        with tf.device(working[0] if working else "CPU:0"):
            emit(settings=settings(tf), seeded=seeded_results(tf))
    for device in ["CPU:0", *working] if working else []:
        emit(timed=device, seconds=time_convolution(tf, device))


def _start(tf: Any, emit: Emit) -> list[str] | None:
    """The GPUs, or None if starting them fails, after which not even the CPU can be used."""
    emit(op="listing the devices", device="GPU:0")
    try:
        gpus = [f"GPU:{index}" for index in range(len(tf.config.experimental.list_physical_devices("GPU")))]
        emit(listed=gpus)
        emit(op="the first op", device=gpus[0] if gpus else "CPU:0")
        tf.compat.v1.enable_eager_execution()
        tf.constant(0.0)
    except Exception as error:
        emit(error=_words(error))
        return None
    emit(started=True)
    return gpus


def try_device(tf: Any, device: str, expected: dict[Trial, Any], emit: Emit) -> dict[Trial, Any]:
    """Each trial's result, compared with `expected`; empty if one failed."""
    trials = dict(TRIALS)
    # Keras 3 compiles `fit` with XLA on a CUDA GPU. Keras 2 does not, and Metal cannot.
    is_keras_3 = not str(getattr(tf.keras, "__version__", "2")).startswith("2")
    if expected and is_keras_3 and tf.test.is_built_with_cuda():
        trials["XLA function"] = compiled
    results = {}
    for name, trial in trials.items():
        emit(op=name, device=device)
        try:
            with tf.device(device):
                tensor = trial(tf)
            results[trial] = tensor.numpy()
        except Exception as error:
            emit(error=_words(error))
            return {}
        reference = expected.get(elementwise if trial is compiled else trial)
        difference = None if reference is None else float(abs(results[trial] - reference).max() / abs(reference).max())
        emit(ran_on=tensor.backing_device.split("device:")[-1], difference=difference)
    return results


def _values(tf: Any, *shape: int) -> Any:
    """The same on every machine: NumPy never changes RandomState's stream."""
    import numpy

    return tf.constant(numpy.random.RandomState(sum(shape)).uniform(-1, 1, shape).astype("float32"))


def elementwise(tf: Any) -> Any:
    values = _values(tf, 64, 64)
    return tf.tanh(values) * values + tf.exp(values)


def compiled(tf: Any) -> Any:
    formula = tf.function(lambda x: tf.tanh(x) * x + tf.exp(x), jit_compile=True, autograph=False)
    return formula(_values(tf, 64, 64))


def matmul(tf: Any) -> Any:
    return tf.matmul(_values(tf, 128, 256), _values(tf, 256, 64))


def convolution(tf: Any) -> Any:
    inputs = [_values(tf, 2, 24, 24, 16), _values(tf, 3, 3, 16, 16)]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = tf.nn.conv2d(inputs[0], inputs[1], 1, "SAME")
        loss = tf.reduce_sum(output * output)
    parts = [output, *tape.gradient(loss, inputs)]
    # Scaled alike, so that an error in the smallest of the three shows too.
    return tf.concat([tf.reshape(part, [-1]) / scale for part, scale in zip(parts, (10.0, 200.0, 2000.0))], 0)


def optimizer_step(tf: Any) -> Any:
    weights = tf.Variable(_values(tf, 32, 32))
    tf.keras.optimizers.Adam(0.5).apply_gradients([(_values(tf, 32, 32) * 0.5 + 0.25, weights)])
    return tf.convert_to_tensor(weights)


TRIALS: dict[str, Trial] = {
    "elementwise op": elementwise,
    "matmul": matmul,
    "convolution and gradient": convolution,
    "optimizer step": optimizer_step,
}


def time_convolution(tf: Any, device: str) -> float:
    """Seconds for one, after a first that pays for cuDNN's choice of algorithm."""
    with tf.device(device):
        images, kernel = tf.ones(TIMED_SHAPE), tf.ones((3, 3, TIMED_SHAPE[-1], TIMED_SHAPE[-1]))

        def seconds_for(count: int) -> float:
            start = time.perf_counter()
            for _ in range(count):
                output = tf.nn.conv2d(images, kernel, 1, "SAME")
            output[0, 0, 0].numpy()  # waits for the device
            return (time.perf_counter() - start) / count

        seconds_for(1)
        return seconds_for(min(200, int(0.2 / seconds_for(1)) + 1))


def settings(tf: Any) -> dict[str, Any]:
    backend = tf.keras.backend
    tf32 = getattr(tf.config.experimental, "tensor_float_32_execution_enabled", bool)  # from 2.4
    return {
        "Keras float type": backend.floatx(),
        "Keras image layout": backend.image_data_format(),
        "Keras epsilon": backend.epsilon(),
        "TF32": tf32(),
    }


def seeded_results(tf: Any) -> dict[str, list[float]]:
    """A few values of each op that an SRGAN's numbers depend on. An op that this release cannot run is left out."""
    image = _values(tf, 2, 24, 24, 3) * 0.5 + 0.5
    tf.compat.v1.set_random_seed(0)
    trials: dict[str, Trial] = {
        **TRIALS,
        "bicubic resize": lambda tf: tf.image.resize(image, (6, 6), "bicubic"),
        "JPEG coding": lambda tf: tf.image.decode_jpeg(tf.image.encode_jpeg(tf.cast(image[0] * 255, "uint8"))),
        "BatchNorm": lambda tf: tf.keras.layers.BatchNormalization()(image, training=True),
        "PSNR": lambda tf: tf.image.psnr(image, image * image, 1.0),
        "seeded random numbers": lambda tf: tf.random.normal([SAMPLED], seed=1),
        "seeded initializer": lambda tf: tf.keras.initializers.glorot_uniform(seed=1)((SAMPLED, SAMPLED)),
    }
    results = {}
    for name, trial in trials.items():
        try:
            flat = trial(tf).numpy().ravel()
        except Exception:
            traceback.print_exc()
        else:
            results[name] = [float(value) for value in flat[:: max(1, len(flat) // SAMPLED)][:SAMPLED]]
    return results


def _words(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:600]


def _root_cause(error: BaseException) -> str:
    """TensorFlow wraps a loader's error in a page of advice."""
    if "Failed to load the native" in str(error) and error.__context__:
        return _words(error.__context__)
    return _words(error)
