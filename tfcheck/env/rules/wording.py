"""What the rules share in writing a finding."""

from __future__ import annotations

from tfcheck.env.commands import gpu_wheel, has_cuda_extra, pip, set_variables
from tfcheck.env.facts import Card, EnvFacts, dotted
from tfcheck.env.remedies import remedy
from tfcheck.findings import Finding, Severity


def error(code: str, message: str, evidence: str, fix: str) -> Finding:
    return Finding(code, Severity.ERROR, message, evidence, fix)


def warning(code: str, message: str, evidence: str, fix: str) -> Finding:
    return Finding(code, Severity.WARNING, message, evidence, fix)


def tensorflow(facts: EnvFacts) -> str:
    return f"TensorFlow {facts.build.version}" if facts.build.version else "TensorFlow"


def card_name(card: Card) -> str:
    name = card.name or "the card"
    return f"{name} (compute capability {dotted(card.capability)})" if card.capability else name


def lines(*parts: str | None) -> str:
    return "\n".join(part for part in parts if part)


def remedy_text(code: str, facts: EnvFacts, lead: str) -> str | None:
    """`lead` and the commands of the finding's remedy, if it has one."""
    changes = remedy(code, facts)
    return lines(lead, set_variables(facts, changes)) if changes else None


def install_libraries(facts: EnvFacts, *options: str) -> str:
    if has_cuda_extra(facts):
        return pip(facts, "install", *options, gpu_wheel(facts))
    build = facts.build
    path = "PATH" if facts.host.system == "Windows" else "LD_LIBRARY_PATH"
    if len(build.cuda) > 1 and build.cudnn:
        cuda, cudnn = dotted(build.cuda[:2]), dotted(build.cudnn[:2])
        return lines(
            f"Install CUDA {cuda} and cuDNN {cudnn} (newer ones do not load) in a folder on {path}. With conda:",
            f"conda install -c conda-forge cudatoolkit={cuda} cudnn={cudnn}",
        )
    return lines(
        f"Install the very CUDA and cuDNN that this release was built with (newer ones do not load), on {path}.",
        None
        if facts.host.system == "Windows"
        else f"From TensorFlow 2.15: {pip(facts, 'install', 'tensorflow[and-cuda]')}",
    )
