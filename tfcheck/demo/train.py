"""A small SRGAN with two faults that real ones have. `tfcheck demo` copies it beside the images that it generates.

It prints the wrong totals, and its GAN phase needs more memory than it is given. Run alone, it dies there.
"""

from __future__ import annotations

import os
import random
from pathlib import Path
from typing import Any

# The CPU, with 220 MB for tensors, stands in for a small GPU. With oneDNN, an overflow would crash and not raise.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
os.environ["TF_CPU_BFC_MEM_LIMIT_IN_MB"] = "220"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import tensorflow as tf

tf.config.experimental.set_visible_devices([], "GPU")  # Apple's GPU does not heed CUDA's variable
random.seed(0)
tf.random.set_seed(0)
layers = tf.keras.layers

HERE = Path(__file__).parent
SCALE = 4
batch_size = 8
lr_crop = 24
n_epoch_init = 12
n_epoch = 2


def load(split: str) -> tuple[Any, Any]:
    def read(pattern: str) -> Any:
        paths = sorted((HERE / "DIV2K").glob(pattern))
        return tf.stack([tf.image.decode_png(path.read_bytes(), channels=3) for path in paths])

    return read(f"DIV2K_{split}_LR_bicubic/X4/*.png"), read(f"DIV2K_{split}_HR/*.png")


def to_floats(lr: Any, hr: Any) -> tuple[Any, Any]:
    return tf.cast(lr, tf.float32) / 255, tf.cast(hr, tf.float32) / 255


def crop(lr: Any, hr: Any) -> tuple[Any, Any]:
    top, left = tf.unstack(tf.random.uniform([2], 0, lr.shape[0] - lr_crop + 1, tf.int32))
    return (
        tf.image.crop_to_bounding_box(lr, top, left, lr_crop, lr_crop),
        tf.image.crop_to_bounding_box(hr, top * SCALE, left * SCALE, lr_crop * SCALE, lr_crop * SCALE),
    )


def block(x: Any, filters: int, strides: int = 1) -> Any:
    x = layers.Conv2D(filters, 3, strides, "same", use_bias=False)(x)
    return layers.LeakyReLU(0.2)(layers.BatchNormalization(momentum=0.8)(x))


def build_generator() -> Any:
    lr = layers.Input((None, None, 3))
    x = layers.Conv2D(32, 3, padding="same")(lr)
    for _ in range(2):
        x = layers.Add()([x, block(x, 32)])
    detail = layers.Conv2DTranspose(3, SCALE, SCALE, kernel_initializer="zeros")(x)
    blurred = layers.UpSampling2D(SCALE, interpolation="bilinear")(lr)
    return tf.keras.Model(lr, layers.Add()([blurred, detail]), name="generator")


def build_discriminator() -> Any:
    x = image = layers.Input((None, None, 3))
    for filters, strides in ((8, 1), (16, 2), (32, 2), (32, 2)):
        x = block(x, filters, strides)
    return tf.keras.Model(image, layers.Dense(1)(layers.GlobalAveragePooling2D()(x)), name="discriminator")


def build_features() -> Any:
    """Untrained, in place of VGG: it needs no download, and like VGG it is what fills the memory."""
    x = image = layers.Input((None, None, 3))
    for _ in range(10):
        x = layers.Conv2D(32, 1, activation=tf.nn.leaky_relu, use_bias=False, kernel_initializer="he_normal")(x)
    return tf.keras.Model(image, x, name="features")


def squared_error(a: Any, b: Any) -> Any:
    return tf.reduce_mean(tf.square(a - b))


def cross_entropy(logits: Any, label: float) -> Any:
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(tf.ones_like(logits) * label, logits))


def train() -> None:
    G, D, features = build_generator(), build_discriminator(), build_features()
    init_optimizer, g_optimizer, d_optimizer = (tf.keras.optimizers.Adam(rate) for rate in (1e-3, 1e-4, 1e-3))
    train_ds = tf.data.Dataset.from_tensor_slices(load("train")).shuffle(64).map(crop).map(to_floats)
    train_ds = train_ds.batch(batch_size).prefetch(1)
    valid_lr, valid_hr = to_floats(*load("valid"))

    def validate() -> None:
        psnr = tf.image.psnr(tf.clip_by_value(G(valid_lr, training=False), 0, 1), valid_hr, max_val=1.0)
        print(f"val_psnr: {tf.reduce_mean(psnr):.2f}")

    n_step_epoch = round(n_epoch_init // batch_size)  # wrong: it divides the epochs, and not the images
    for epoch in range(n_epoch_init):
        for step, (lr, hr) in enumerate(train_ds):
            with tf.GradientTape() as tape:
                mse = squared_error(G(lr, training=True), hr)
            init_optimizer.apply_gradients(zip(tape.gradient(mse, G.trainable_weights), G.trainable_weights))
            print(f"Epoch: [{epoch}/{n_epoch_init}] step: [{step}/{n_step_epoch}] mse: {mse:.5f}")
        validate()

    n_step_epoch = round(n_epoch // batch_size)
    for epoch in range(n_epoch):
        for step, (lr, hr) in enumerate(train_ds):
            with tf.GradientTape(persistent=True) as tape:
                sr = G(lr, training=True)
                fake, real = D(sr, training=True), D(hr, training=True)
                d_loss = cross_entropy(real, 1) + cross_entropy(fake, 0)
                mse = squared_error(sr, hr)
                g_loss = mse + 0.01 * squared_error(features(sr), features(hr)) + 1e-3 * cross_entropy(fake, 1)
            g_optimizer.apply_gradients(zip(tape.gradient(g_loss, G.trainable_weights), G.trainable_weights))
            d_optimizer.apply_gradients(zip(tape.gradient(d_loss, D.trainable_weights), D.trainable_weights))
            del tape
            counters = f"Epoch: [{epoch}/{n_epoch_init}] step: [{step}/{n_step_epoch}]"  # wrong: pretraining's epochs
            print(f"{counters} mse: {mse:.5f} g_loss: {g_loss:.5f} d_loss: {d_loss:.3f}")
        validate()

    G.save_weights(str(HERE / "generator.weights.h5"))


if __name__ == "__main__":
    train()
