"""Causes real failures in one process, and saves what each printed as CODE.NAME.log in the current folder."""

import contextlib
import os
import sys
import traceback
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

layers, Dataset = tf.keras.layers, tf.data.Dataset
POINTER = b"version https://git-lfs.github.com/spec/v1\n"


@contextlib.contextmanager
def saved(name):
    with open(f"{name}.log", "w") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
        try:
            yield
        except Exception:
            traceback.print_exc()
        sys.stdout.flush()
        sys.stderr.flush()


def pixels(*shape):
    return np.random.default_rng(0).random(shape, "float32")


def model(side=None, optimizer="adam"):
    image = layers.Input((side, side, 3))
    network = tf.keras.Model(image, layers.UpSampling2D(2)(layers.Conv2D(3, 1)(image)))
    network.compile(optimizer, "mse")
    return network


def written(name, content):
    Path(name).write_bytes(content)
    return name


lr, hr = pixels(8, 4, 4, 3), pixels(8, 8, 8, 3)
cut_png = tf.io.encode_png(np.uint8(pixels(64, 64, 3) * 255)).numpy()[:2000]

with saved("corrupt-image.tensorflow"):
    tf.io.decode_png(cut_png)
with saved("corrupt-image.pillow"):
    Image.open(written("cut.png", cut_png)).load()
with saved("channel-mismatch.fit"):
    model().fit(pixels(2, 4, 4, 4), pixels(2, 8, 8, 4))
with saved("channel-mismatch.crop"):
    tf.image.random_crop(pixels(64, 64, 1), [32, 32, 3])
with saved("crop-too-large.crop"):
    tf.image.random_crop(pixels(64, 64, 3), [96, 96, 3])
with saved("lr-hr-mismatch.fit"):
    model().fit(lr, pixels(8, 9, 9, 3))
with saved("hardcoded-shape.predict"):
    model(6).predict(lr)
with saved("weights-file-invalid.numpy"):
    np.load(written("vgg19.npy", POINTER), allow_pickle=True)
with saved("weights-file-invalid.hdf5"):
    model().load_weights(written("g.weights.h5", POINTER))
with saved("learning-rate-ignored.adam"):
    tf.keras.optimizers.Adam(lr=1e-4)
with saved("removed-api.session"):
    tf.Session()
with saved("empty-dataset.pattern"):
    Dataset.list_files("absent/*.png")
with saved("oom-cpu.tensor"):
    tf.ones([2**15, 2**12, 2**12, 64])
with saved("oom-fixed-cost.dense"):
    layers.Dense(2**20).build((None, 2**24))
with saved("stale-cache.lock"):
    written("cache_0.lockfile", b"")
    list(Dataset.range(3).cache("cache"))
with saved("nan-loss.fit"):
    model().fit(lr * np.nan, hr, epochs=3)
with saved("weights-frozen.rate"):
    model(optimizer=tf.keras.optimizers.SGD(0.0)).fit(lr * 9, hr, epochs=8, shuffle=False)
with saved("input-ran-out.fit"):
    model().fit(Dataset.from_tensor_slices((lr, hr)).batch(2), steps_per_epoch=10, epochs=3)
with saved("retracing.step"):

    @tf.function
    def train_step(number):
        return number + 1

    for number in range(12):
        train_step(number)
with saved("healthy.unknown-length"):
    model().fit(Dataset.from_tensor_slices((lr, hr)).filter(lambda *_: True).batch(2), epochs=3)
with saved("healthy.validated"):
    healthy = model()
    healthy.summary()
    healthy.fit(lr, hr, batch_size=2, epochs=8, validation_split=0.25)
    healthy.evaluate(lr, hr, batch_size=1)
