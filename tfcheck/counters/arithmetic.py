"""The conversions between images, batches, steps and epochs that every command shares."""

from __future__ import annotations


def steps_per_epoch(images: int, batch: int, *, gpus: int = 1, enlarge: int = 1, keep_last: bool = False) -> int:
    """`batch` is per GPU, and an epoch shows each image `enlarge` times. A last short batch is dropped unless kept."""
    steps, rest = divmod(images * enlarge, batch * gpus)
    return steps + bool(keep_last and rest)


def last_batch(images: int, batch: int, *, gpus: int = 1, enlarge: int = 1) -> int:
    """The samples left over after an epoch's last whole batch."""
    return images * enlarge % (batch * gpus)


def rescale_steps(steps: int, old_global_batch: int, new_global_batch: int) -> int:
    """The step at which the new batch has seen as many samples as the old one had at `steps`, rounded up."""
    return -(-steps * old_global_batch // new_global_batch)


def largest_crop(limit: int, scale: int) -> int:
    """The largest HR crop up to `limit` whose LR patch is a whole number of pixels."""
    return limit - limit % scale


def memory_share(crop: int, new_crop: int) -> float:
    """Activations grow with the crop's area. Weights do not, so a whole process saves somewhat less."""
    return (new_crop / crop) ** 2
