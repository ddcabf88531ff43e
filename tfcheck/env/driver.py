"""Asks the NVIDIA driver, under given environment variables."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfcheck.env.children import Child, json_lines
from tfcheck.env.facts import Card, Driver, Holder, cu_result

# Without persistence mode, a machine with eight cards takes some tens of seconds to wake them.
TIMEOUT_SECONDS = 60.0


def start_query(environ: Mapping[str, str]) -> Child:
    # Isolated, since the user's PYTHONPATH and PYTHONHOME are meant for their interpreter.
    program = str(Path(__file__).with_name("driver_query.py"))
    return Child([sys.executable, "-I", "-S", program, *filter(None, sys.path)], environ)


def read_driver(query: Child, timeout: float = TIMEOUT_SECONDS) -> Driver:
    query.finish(timeout)
    answers = {key: value for line in json_lines(query.stdout) for key, value in line.items()}
    cuda = answers.get("cuda")
    return Driver(
        loads=answers.get("loads"),
        version=answers.get("version"),
        cuda=(cuda // 1000, cuda % 1000 // 10) if cuda else (),
        cu_init=cu_result(answers["cu_init"]) if "cu_init" in answers else None,
        nvml_error=answers.get("nvml_error"),
        hung=query.status is None or query.status < 0,
        cards=_cards(answers.get("cards", []), answers.get("visible")),
    )


def _cards(listed: list[dict[str, Any]], visible: list[dict[str, Any]] | None) -> list[Card]:
    """CUDA's cards in its order, with what NVML adds, then those that only NVML sees."""
    unseen = {card["uuid"] or index: card for index, card in enumerate(listed)}
    seen = [{**unseen.pop(card["uuid"], {}), **card, "visible": True} for card in visible or []]
    hidden = [{**card, "visible": None if visible is None else False} for card in unseen.values()]
    return [_card(fields) for fields in seen + hidden]


def _card(fields: dict[str, Any]) -> Card:
    holders = [Holder(*each) for each in fields.get("holders", [])]
    return Card(**{**fields, "capability": tuple(fields["capability"]), "holders": holders})
