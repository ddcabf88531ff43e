"""What a batch loop draws from: how long it is, and how its pipeline is built. Nothing is ever drawn to find out."""

from __future__ import annotations

import sys
from typing import Any

from tfcheck.agent.internals import tf

MOST_STAGES = 200


def describe_source(source: Any) -> dict[str, Any]:
    if "tensorflow" in sys.modules and isinstance(source, tf.data.Dataset):
        return _describe_dataset(source)
    if type(source).__name__ == "DistributedDataset" and hasattr(source, "_original_dataset"):
        return {**_describe_dataset(source._original_dataset), "length": None}
    if any(kind.__name__ in ("Sequence", "PyDataset") and "keras" in kind.__module__ for kind in type(source).__mro__):
        return {"pipeline": "sequence"}
    # Any other `__len__` is the script's code, which is not ours to run.
    return {"pipeline": "python", "length": len(source) if type(source) in (range, list, tuple) else None}


def _describe_dataset(dataset: Any) -> dict[str, Any]:
    kinds: list[str] = []
    pending = [dataset]
    while pending and len(kinds) < MOST_STAGES:
        stage = pending.pop()
        kinds.append(type(stage).__name__)
        # `from_generator` is a flat map over a Python function.
        function = getattr(getattr(stage, "_map_func", None), "_func", None)
        is_generator = "from_generator" in getattr(function, "__qualname__", "")
        kinds += ["Generator"] * is_generator
        pending += () if is_generator else stage._inputs()
    length = int(tf.data.experimental.cardinality(dataset))
    return {
        "pipeline": "generator" if "Generator" in kinds else "tf.data",
        "prefetched": any("Prefetch" in kind for kind in kinds),
        "parallel_map": not any(kind.lstrip("_") == "MapDataset" for kind in kinds),
        "cached": any("Cache" in kind for kind in kinds),
        "length": length if length >= 0 else None,
    }
