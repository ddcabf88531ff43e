"""A TensorLayer 2 GAN with BatchNorm in both networks, and its tape inline at module level."""

import parts
import tensorflow as tf
import tensorlayer as tl
from parts import BATCH, SIDE, WIDTH, adversarial_loss, pixel_loss
from tensorlayer.layers import BatchNorm2d, Conv2d, Dense, Elementwise, Flatten, Input, SubpixelConv2d

tf.random.set_seed(1)

lr = Input((1, SIDE, SIDE, 3))
x = Conv2d(WIDTH, act=tf.nn.relu)(lr)
for _ in range(4):
    inner = BatchNorm2d(act=tf.nn.relu)(Conv2d(WIDTH, b_init=None)(x))
    x = Elementwise(tf.add)([x, BatchNorm2d()(Conv2d(WIDTH, b_init=None)(inner))])
g = tl.models.Model(lr, SubpixelConv2d(scale=2)(Conv2d(12)(x)), name="generator")

x = hr = Input((1, 2 * SIDE, 2 * SIDE, 3))
for _ in range(3):
    x = BatchNorm2d(act=tf.nn.relu)(Conv2d(WIDTH // 2, strides=(2, 2), b_init=None)(x))
d = tl.models.Model(hr, Dense(1)(Flatten()(x)), name="discriminator")

g.train()
d.train()
g_optimizer, d_optimizer = parts.optimizer(), parts.optimizer()
for lr, hr in parts.timed(parts.dataset()):
    if lr.shape[0] != BATCH:
        break
    with tf.GradientTape(persistent=True) as tape:
        fake = g(lr)
        on_fake = d(fake)
        d_loss = adversarial_loss(d(hr), 1) + adversarial_loss(on_fake, -1)
        g_loss = pixel_loss(fake, hr) + 1e-3 * adversarial_loss(on_fake, 1)
    g_optimizer.apply_gradients(zip(tape.gradient(g_loss, g.trainable_weights), g.trainable_weights))
    d_optimizer.apply_gradients(zip(tape.gradient(d_loss, d.trainable_weights), d.trainable_weights))
parts.save(g.all_weights, d.all_weights)
