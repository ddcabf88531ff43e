"""TensorLayerX's `TrainOneStep`, with its Momentum, which is a TF1 optimizer."""

import os

os.environ["TL_BACKEND"] = "tensorflow"

import parts
import tensorflow as tf
import tensorlayerx as tlx
from parts import WIDTH


def conv(in_channels, out_channels, act=None):
    return tlx.nn.Conv2d(out_channels, (3, 3), act=act, in_channels=in_channels)


class Generator(tlx.nn.Module):
    def __init__(self):
        super().__init__()
        body = [conv(WIDTH, WIDTH, tlx.ReLU) for _ in range(2 * parts.BLOCKS + 6)]
        self.first, self.body, self.last = conv(3, WIDTH), tlx.nn.Sequential(body), conv(WIDTH, 12)

    def forward(self, lr):
        x = self.first(lr)
        return tf.nn.depth_to_space(self.last(x + self.body(x)), 2)


class WithLoss(tlx.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, lr, hr):
        return parts.pixel_loss(self.network(lr), hr)


tf.keras.utils.set_random_seed(1)
g = Generator()
g.set_train()
step = tlx.model.TrainOneStep(WithLoss(g), tlx.optimizers.Momentum(0.01, 0.9), g.trainable_weights)
for lr, hr in parts.timed(parts.dataset()):
    step(lr, hr)
parts.save(g.all_weights)
