"""What a printed or logged value measures, going by its name."""

from __future__ import annotations

import re
from enum import Enum
from functools import lru_cache

from tfcheck.agent.roles import DISCRIMINATOR, words

COMPUTED_PSNR = "val_psnr_computed"  # the record's name for what tf.image.psnr returned


class Kind(Enum):
    LOSS = "loss"
    DISCRIMINATOR_LOSS = "discriminator loss"
    ADVERSARIAL_LOSS = "adversarial loss"
    PSNR = "PSNR"
    WAIT_TIME = "time waiting for a batch"
    STEP_TIME = "step time"
    OTHER = "other"

    @property
    def is_loss(self) -> bool:
        return self in (Kind.LOSS, Kind.DISCRIMINATOR_LOSS, Kind.ADVERSARIAL_LOSS)


# The first that matches decides.
_KINDS = (
    # Records, settings and weights: "best_loss: inf" is how a search for the best begins.
    (Kind.OTHER, words("best|min|max|lowest|weights?|scale|scaling|lambda|coeff?|factor|bicubic|baseline|size|fn")),
    (Kind.PSNR, "psnr|peak_signal"),
    (Kind.WAIT_TIME, r"^(?:time_|t_)?(?:data|load|loading|io|wait|fetch|input|reader)(?:_?(?:load|loading|wait|data))?"
                     r"(?:_?(?:time|t|s|ms|cost))?$"),
    (Kind.STEP_TIME, r"^(?:(?:batch|(?:train_)?step|iter|train|compute|gpu|model)_?(?:time|t|s|ms|cost)"
                     r"|time|compute|(?:train_)?step|(?:t|time)_(?:step|batch|iter))$"),
    (Kind.DISCRIMINATOR_LOSS, rf"^(?=.*(?:loss|err|cost|total)).*{words(DISCRIMINATOR)}|^(?:{DISCRIMINATOR})loss"
                              r"|^(?:loss|err)?d$|^l_d(?:_|$)|^(?:real|fake)_loss$|^loss_(?:real|fake)$"
                              rf"|^(?:err)?(?:{DISCRIMINATOR})_?(?:real|fake|[ab12])$"),
    (Kind.ADVERSARIAL_LOSS, words("adv|adversarial|gan") + r"(?!acc)|^g_?gan"),
    (Kind.LOSS, r"loss|^(?:err)?g$|^(?:g|gen)_total$|^l_|^mean_\w+_error$|"
                + words("mse|mae|l1|l2|vgg|cost|perceptual|content")),
)  # fmt: skip


@lru_cache(maxsize=1024)
def kind_of(name: str) -> Kind:
    return next((kind for kind, pattern in _KINDS if re.search(pattern, name.lower())), Kind.OTHER)


def shown(name: str) -> str:
    return "tf.image.psnr" if name == COMPUTED_PSNR else name


def loss_name(network: str) -> str:
    return f"{network.removeprefix('self.')}_loss"


def may_be_score(name: str) -> bool:
    """`D_real` is a loss in pix2pix, and the discriminator's mean output in BasicSR."""
    return not re.search("loss|err|cost|^l_", name.lower())


def is_generator_loss(name: str) -> bool:
    return kind_of(name) is Kind.LOSS and bool(re.search(words("g|errg|gloss|gen|generator"), name.lower()))


@lru_cache(maxsize=1024)
def is_validation(name: str) -> bool:
    return bool(re.search(words("val|valid|validation|test|eval"), name.lower()))
