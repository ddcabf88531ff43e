"""Which networks are being updated. A discriminator may rest for any time, but not a generator beside it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tfcheck.agent.roles import is_discriminator
from tfcheck.training.facts import FrozenWeights

# The first WGAN gives its critic 100 turns in a row now and then.
LONGEST_REST_STEPS = 100
# Networks that are trained one after the other share one of the agent's readings, which is this long at most.
READING_STEPS = 40


class Turns:
    def __init__(self) -> None:
        self._ever: set[str] = set()
        self._now: set[str] = set()
        self._since = 0
        self._resting: set[str] = set()  # generators that trained beside the discriminators that now train alone
        self._longest_rest = 0

    @property
    def adversarial(self) -> bool:
        """A network alone is no discriminator, whatever it is called."""
        return len(self._ever) > 1 and any(map(is_discriminator, self._ever))

    def change(self, networks: Iterable[str], since: int) -> None:
        """After step `since`, only these were updated."""
        now, lasted = set(networks), since - self._since
        if self._resting:
            self._longest_rest = max(self._longest_rest, lasted)
        is_alone = bool(now) and now <= self._now and all(map(is_discriminator, now)) and lasted > READING_STEPS
        self._resting = {name for name in self._now if not is_discriminator(name)} if is_alone else set()
        self._ever, self._now, self._since = self._ever | now, now, since

    def stopped(self, steps: int, phase_began: int) -> Iterator[FrozenWeights]:
        """A new phase may train what it likes."""
        rest = steps - self._since
        if phase_began < self._since - READING_STEPS and rest > max(LONGEST_REST_STEPS, 2 * self._longest_rest):
            evidence = f"In the {rest:,} steps since, only {' and '.join(sorted(self._now))} had updates"
            for name in sorted(self._resting):
                yield FrozenWeights(name, self._since, "not-updated", evidence=evidence)
