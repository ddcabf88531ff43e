"""`Adam(lr=...)`."""

from __future__ import annotations

import re

from tfcheck.counters.source.advice.wording import finding, proposal
from tfcheck.counters.source.edits import Edit
from tfcheck.counters.source.readings import Script
from tfcheck.findings import Finding, Severity

# The legacy optimizers still take lr=, and so do those of PyTorch and TensorLayerX.
KERAS_OPTIMIZER = re.compile(
    r"(^|\|)(tensorflow|keras|tf_keras)\b[\w.]*(?<!python\.keras)\.optimizers(\.experimental|\|.*)?"
    r"\.(Adam|AdamW|Adamax|Nadam|SGD|RMSprop|Adagrad|Adadelta|Ftrl)$"
)


def learning_rate_ignored(script: Script) -> Finding | None:
    calls = [call for call in script.trace.calls if "lr" in call.keywords and KERAS_OPTIMIZER.search(call.dotted_name)]
    if not calls:
        return None
    edits = []
    for call in calls:
        file = call.place.scope.file
        starts = (file.span(each)[0] for each in call.place.node.keywords if each.arg == "lr")
        edits += [Edit(file, (start, start + len("lr")), "learning_rate") for start in starts]
    return finding(
        "learning-rate-ignored",
        Severity.WARNING,
        "TensorFlow 2.11 to 2.15 ignore lr= and train at the default rate, and Keras 3 refuses it",
        [call.place for call in calls],
        proposal("Write learning_rate=, which every TensorFlow 2 takes:", edits),
    )
