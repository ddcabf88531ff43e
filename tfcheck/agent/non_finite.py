"""NaN and infinity in a network: in which, in what part of it, and since when."""

from __future__ import annotations

from typing import Any, Mapping

from tfcheck.agent.internals import byte_count, np, read
from tfcheck.agent.losses import Losses
from tfcheck.agent.trained import Group


def is_finite(variable: Any) -> bool:
    value = read(variable)
    return value.dtype.kind in "OS" or bool(np.isfinite(value).all())


def is_spoilt(group: Group, every_weight: bool = True) -> bool:
    kinds = (group.variables, group.statistics)
    chosen = [each for kind in kinds for each in (kind if every_weight else sorted(kind, key=byte_count)[:2])]
    return not all(map(is_finite, chosen))


def describe(finite_at: Mapping[Group, int], losses: Losses, step: int) -> dict[str, Any]:
    """One network soon spoils the other, so the losses tell which was first. Without them, all are named."""
    spoilt = [group for group in finite_at if is_spoilt(group)]
    since = min((finite_at[group] for group in spoilt), default=0)
    first, weights = losses.first_non_finite(after=since)
    names = dict.fromkeys(group.name for group in [each for each in spoilt if each.ids & weights] or spoilt)
    what = "statistics" if all(is_finite(each) for group in spoilt for each in group.variables) else "weights"
    evidence = f"The {what} were finite at step {since} and are not at step {step}" if since else None
    if first and what == "weights":
        what, evidence = "loss", f"The weights are not finite either, at step {step}"
    is_exact = bool(first) or step - since == 1
    network = " and ".join(names)
    return {"what": what, "network": network, "step": first or step, "evidence": evidence, "is_exact": is_exact}
