"""What the rules share in writing a finding."""

from __future__ import annotations

from tfcheck.env.commands import set_variables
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
