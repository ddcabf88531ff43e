"""The rules about a training run. Each is pure, and silent unless its evidence is there."""

from __future__ import annotations

from tfcheck.findings import Finding
from tfcheck.training.facts import TrainingFacts
from tfcheck.training.rules import losses, memory, psnr, speed, weights

RULES = (
    speed.ops_on_cpu,
    memory.out_of_memory,
    memory.host_memory,
    losses.nan_loss,
    weights.weights_frozen,
    psnr.psnr_max_val,
    psnr.metric_plateau,
    losses.discriminator_collapse,
    speed.retracing,
    speed.input_starved,
)
# One cause gives one finding: each key explains the codes after it.
SYMPTOMS = {
    "nan-loss": {"weights-frozen", "metric-plateau", "discriminator-collapse"},
    "weights-frozen": {"metric-plateau", "discriminator-collapse"},
    "psnr-max-val": {"metric-plateau"},
}


def judge(facts: TrainingFacts) -> list[Finding]:
    findings = [finding for rule in RULES for finding in rule(facts)]
    explained = {code for finding in findings for code in SYMPTOMS.get(finding.code, ())}
    return [finding for finding in findings if finding.code not in explained]
