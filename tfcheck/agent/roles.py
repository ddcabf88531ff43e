"""What a network is for, going by what the script calls it."""

from __future__ import annotations

import re

DISCRIMINATOR = "d|netd|dis|disc|discr|discrim|discriminator|critic"
GENERATOR = "g|netg|gen|generator"


def words(alternatives: str) -> str:
    """A pattern for any of these as a whole word of a name."""
    return rf"(?:^|[_.])(?:{alternatives})\d?(?:_|$)"


def is_discriminator(network: str) -> bool:
    return bool(re.search(words(DISCRIMINATOR), network.lower()))


def is_generator(network: str) -> bool:
    return bool(re.search(words(GENERATOR), network.lower()))


def is_average(network: str) -> bool:
    return bool(re.search(words("ema|swa|avg|averaged?|shadow"), network.lower()))
