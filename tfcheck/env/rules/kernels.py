"""Whether the wheel holds kernels that the card can run."""

from __future__ import annotations

from tfcheck.env import compatibility
from tfcheck.env.commands import pip, set_variables
from tfcheck.env.facts import Card, EnvFacts, Sign, dotted
from tfcheck.env.rules.wording import card_name, error, lines, remedy_text, tensorflow, warning
from tfcheck.findings import Finding

CODE = "gpu-arch-unsupported"


def card_unsupported(facts: EnvFacts) -> Finding | None:
    cards = _cards_taken(facts)
    for card in cards:
        if reason := _why_unsupported(card, facts):
            others = [each.uuid for each in cards if each.uuid and not _why_unsupported(each, facts)]
            choice = set_variables(facts, {"CUDA_VISIBLE_DEVICES": ",".join(others)})
            fix = lines(_fix(card, facts), f"Or use only the other cards:\n{choice}" if others else None)
            return error(CODE, f"{tensorflow(facts)} cannot run on {card_name(card)}", reason, fix)
    said = facts.said
    too_old = None if facts.gpu_listed else said.get(Sign.CARD_TOO_OLD)
    words = too_old or (None if facts.gpu_computed else said.get(Sign.KERNELS_FAILED))
    if not words:
        return None
    card = cards[0] if cards else Card(capability=(3, 0) if too_old else ())
    name = card_name(card) if cards else "this card"
    evidence = lines(said.get(Sign.NO_MACHINE_CODE), words)
    return error(CODE, f"{tensorflow(facts)} has no kernels for {name}", evidence, _fix(card, facts))


def compiled_at_start(facts: EnvFacts) -> Finding | None:
    card = next((card for card in _cards_taken(facts) if _lacks_machine_code(card, facts)), None)
    if card is None:
        return None
    outcome = "The trial ops ran" if facts.gpu_computed else "Only running ops can tell whether that works"
    return warning(
        CODE,
        f"The driver must compile TensorFlow's kernels for {card_name(card)}, so the first steps can take minutes",
        f"{_built_for(facts)}. {outcome}",
        lines("Keep what it compiles between runs:", set_variables(facts, {"CUDA_CACHE_MAXSIZE": str(2**32)})),
    )


def _cards_taken(facts: EnvFacts) -> list[Card]:
    """TensorFlow leaves out a very old card, which matters only when there is no other."""
    cards = [card for card in facts.visible_cards if card.capability]
    return [card for card in cards if card.capability >= compatibility.OLDEST_CARD] or cards


def _lacks_machine_code(card: Card, facts: EnvFacts) -> bool:
    built = facts.build.machine_code
    return bool(built) and not compatibility.has_machine_code(card.capability, built)


def _why_unsupported(card: Card, facts: EnvFacts) -> str | None:
    build = facts.build
    # This pair raises nothing and can even pass a trial, and then trains to NaN.
    if build.cuda and build.cuda < (11,) and card.capability >= (8, 0):
        return f"This build uses CUDA {dotted(build.cuda)}; before CUDA 11 the card gives NaN or hangs"
    if facts.gpu_computed:
        return None
    oldest_ptx = min(build.ptx or build.machine_code, default=())
    if facts.variables.get("CUDA_FORCE_PTX_JIT") == "1" and card.capability < oldest_ptx:
        return f"CUDA_FORCE_PTX_JIT=1 leaves only the wheel's PTX, which needs capability {dotted(oldest_ptx)}"
    if not _lacks_machine_code(card, facts):
        return None
    if card.capability < oldest_ptx or build.ptx == ():
        return _built_for(facts)
    first, last = compatibility.FAIL_ON_BLACKWELL
    if card.capability >= compatibility.BLACKWELL and first <= facts.release <= last:
        return f"{_built_for(facts)}, and this release's PTX does not compile for the card"
    failed = next((op for op in facts.gpu_ops if op.error), None)
    if failed and card.capability >= (10, 0):
        return lines(_built_for(facts), f"{failed.name}: {facts.said.get(Sign.KERNELS_FAILED, failed.error)}")
    return None


def _built_for(facts: EnvFacts) -> str:
    return f"The wheel has machine code for capabilities {', '.join(map(dotted, facts.build.machine_code))}"


def _fix(card: Card, facts: EnvFacts) -> str:
    if forced := remedy_text(CODE, facts, "Let the driver use the wheel's machine code:"):
        return forced
    if card.capability and card.capability < compatibility.OLDEST_CARD:
        return "No wheel of TensorFlow 2 supports this card. Use a newer one, or train on the CPU."
    if last := compatibility.last_release_for(card.capability):
        wheel = f"tensorflow{'[and-cuda]' * (last == '2.16')}=={last}.*"
        return lines(f"TensorFlow {last} is the last release for this card:", pip(facts, "install", wheel))
    if first := compatibility.first_release_for(card.capability):
        wheel = "tensorflow==2.10.*" if facts.host.system == "Windows" else "tensorflow[and-cuda]"
        return lines(
            f"Use TensorFlow {first} or later; the newest need Python 3.10:", pip(facts, "install", "--upgrade", wheel)
        )
    return lines(
        "Use a build that knows the card: NVIDIA's TensorFlow container 25.02 runs on RTX 50.",
        "Or try the newest release. Installing the driver again does not help.",
        pip(facts, "install", "--upgrade", "tensorflow[and-cuda]"),
    )
