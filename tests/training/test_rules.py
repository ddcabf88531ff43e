import math
import random

import pytest

from tfcheck.training.facts import (
    Batch,
    FrozenWeights,
    HostMemory,
    InputWait,
    NonFinite,
    OutOfMemory,
    Placement,
    PsnrCall,
    Retracing,
    TrainingFacts,
)
from tfcheck.training.rules import judge
from tfcheck.training.series import MOST_POINTS, Series

GIB = 2**30
NAN = math.nan


def verdicts(facts):
    return [f"{finding.severity.value} {finding.code}" for finding in judge(facts)]


def run(every=1, facts=None, **series):
    facts = facts or TrainingFacts()
    for index, values in enumerate(zip(*series.values()), 1):
        facts.record(index * every, dict(zip(series, values)))
    return facts


def noisy(level, count, spread=0.05):
    noise = random.Random(level)
    return [level + noise.uniform(-spread, spread) for _ in range(count)]


def resident(gib_at):
    return HostMemory(limit_bytes=16 * GIB, resident=Series((step, gib_at(step) * GIB) for step in range(100)))


def test_no_facts_no_findings():
    assert judge(TrainingFacts()) == []


@pytest.mark.parametrize(
    ("oom", "code"),
    [
        (OutOfMemory("GPU:0", (16, 96, 96, 64), during="step"), "oom-gpu"),
        (OutOfMemory("GPU:0", (1, 1024, 1024, 64), during="step"), "oom-gpu"),
        (OutOfMemory("GPU:0", (8192, 512), during="step", batch=8192), "oom-gpu"),
        (OutOfMemory("CPU:0", during="step", weight_bytes=GIB, slot_bytes=GIB, limit_bytes=8 * GIB), "oom-cpu"),
        (
            OutOfMemory("GPU:0", during="step", weight_bytes=2 * GIB, slot_bytes=4 * GIB, limit_bytes=8 * GIB),
            "oom-fixed-cost",
        ),
        (OutOfMemory("CPU:0", during="setup"), "oom-fixed-cost"),
        (OutOfMemory("CPU:0", during="forward"), "oom-validation"),
        (OutOfMemory(None, (8192, 512), during="input"), "oom-cpu"),
    ],
)
def test_out_of_memory(oom, code):
    assert verdicts(TrainingFacts(out_of_memory=oom)) == [f"error {code}"]


def test_an_idle_gpu_is_the_first_thing_to_fix():
    oom = OutOfMemory("CPU:0", gpu_idle=True, not_recovered_because="--on-oom stop was given")
    (finding,) = judge(TrainingFacts(out_of_memory=oom))
    assert finding.fix.startswith("The GPU is idle")
    assert "--on-oom stop" in finding.evidence
    assert "tfcheck run" not in finding.fix


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        pytest.param(HostMemory(killed="signal 9"), ["error"], id="killed"),
        pytest.param(resident(lambda step: 4 + step / 15), ["warning"], id="leak"),
        pytest.param(resident(lambda step: 1 + step / 100), [], id="growing, far from the limit"),
        pytest.param(resident(lambda step: 4 + min(step, 50) / 8), [], id="a cache that has filled"),
        pytest.param(resident(lambda step: 4 if step < 85 else 11), [], id="a new phase"),
        pytest.param(HostMemory(peak_bytes=15 * GIB, limit_bytes=16 * GIB), ["warning"], id="nearly full"),
        pytest.param(HostMemory(peak_bytes=12 * GIB, limit_bytes=16 * GIB, swapped_bytes=GIB), ["warning"], id="swap"),
        pytest.param(HostMemory(peak_bytes=2 * GIB, limit_bytes=16 * GIB, swapped_bytes=GIB), [], id="idle pages"),
    ],
)
def test_host_memory(host, expected):
    assert verdicts(TrainingFacts(host_memory=host)) == [f"{severity} host-memory-killed" for severity in expected]


HEALTHY = {
    "skipped steps under loss scaling": run(loss=[math.inf, math.inf, 0.3, 0.2, math.inf]),
    "a term that is not computed yet": run(mse=noisy(0.2, 30), d_loss=[NAN] * 30),
    "infinite PSNR on a flat patch": run(psnr=[math.inf] * 9),
    "a discriminator loss of 0 in pretraining": run(mse=noisy(0.2, 99), d_loss=[0.0] * 99),
    "a dip of the discriminator": run(d_loss=noisy(0.6, 50) + [0.0] * 10),
    "a discriminator that recovered": run(d_loss=[0.5] + [0.0] * 400 + [0.4]),
    "a low discriminator loss": run(d_loss=noisy(0.02, 400, 0.015)),
    "a young discriminator": run(d_loss=noisy(1.386, 150, 0.002)),
    "a young discriminator after pretraining": run(
        1, run(2, mse=noisy(0.2, 9)), d_loss=[1.5, 1.4, *noisy(1.386, 99, 0.002)]
    ),
    "a critic's negative loss": run(critic_loss=noisy(-5, 400)),
    "convergence": run(50, val_psnr=[round(29 - 9 * 0.4**epoch, 4) for epoch in range(40)]),
    "a loss of few digits": run(50, loss=[0.004] + [0.0033] * 30),
    "still rising": run(50, val_psnr=[12 + epoch / 4 for epoch in range(20)]),
    "too few validations": run(50, val_psnr=noisy(15, 4)),
    "the first batches": run(psnr=noisy(12, 100)),
    "a GAN's fall": run(50, val_psnr=[28] * 3 + noisy(20, 30), d_loss=noisy(0.6, 33)),
    "a GAN a little under bicubic": run(50, TrainingFacts(bicubic_psnr=26, adversarial=True), val_psnr=noisy(25, 30)),
    "hard patches": run(50, TrainingFacts(bicubic_at_most=18.5), val_psnr=noisy(19, 30)),
    "easy patches, whose LR may be noisy": run(50, TrainingFacts(bicubic_at_most=35), val_psnr=noisy(25, 30)),
    "a discriminator that learns slowly": run(50, d_loss=[1.386 - step / 5000 for step in range(30)]),
    "a balanced game": run(50, TrainingFacts(adversarial=True), d_loss=[1.386, 1.389, 1.387] * 20),
    "far below bicubic, and rising": run(
        50, TrainingFacts(bicubic_psnr=30), val_psnr=[12 + at / 5 for at in range(20)]
    ),
    "the same, read from the steps": TrainingFacts(
        step_losses=run(50, d_loss=[1.386, 1.389, 1.387] * 20).series, adversarial=True
    ),
    "a hard data set": run(50, TrainingFacts(bicubic_psnr=17), val_psnr=noisy(19, 30)),
    "the latest PSNR repeated on each line": run(10, loss=noisy(0.2, 40), psnr=[25.1234] * 20 + [26.4321] * 20),
    "a slow first batch": run(data_time=[9] + [0.004] * 20, batch_time=[10] + [0.2] * 20),
    "steps too quick to wait for": TrainingFacts(input_wait=InputWait(0.1, 0.1, 100)),
    "19% waiting": TrainingFacts(input_wait=InputWait(19, 81, 100)),
    "a trace for each phase": TrainingFacts(retracing=[Retracing("train_step", 6, 1000)]),
    "everything on the GPU": TrainingFacts(placement=Placement((), ("Conv2D",))),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_runs_raise_no_alarm(name):
    assert verdicts(HEALTHY[name]) == []


@pytest.mark.parametrize(
    ("facts", "verdict", "words"),
    [
        (run(10, loss=[0.3, 0.2, math.inf, NAN, NAN]), "error nan-loss", "at step 30"),
        (run(1, TrainingFacts(ended=True), loss=[0.3, NAN]), "error nan-loss", "at step 2"),
        (run(50, loss=noisy(0.2, 5), val_loss=[NAN] * 5), "warning nan-loss", "validation loss"),
        (TrainingFacts(non_finite=NonFinite(step=7, network="G")), "error nan-loss", "weights of G"),
        (run(d_loss=noisy(0.6, 9) + [0.0] * 30), "warning discriminator-collapse", "wins"),
        (run(d_loss=noisy(0.6, 9) + noisy(1.386, 30, 0.002)), "warning discriminator-collapse", "guesses"),
        (
            run(9, TrainingFacts(bicubic_psnr=30), val_psnr=[15 - at / 10 for at in range(18)]),
            "warning metric-plateau",
            "30",
        ),
        (
            run(9, TrainingFacts(batch=Batch((0, 1), (0, 1), is_swapped=True)), val_psnr=[18, 17, 16, 15, 14, 13]),
            "warning metric-plateau",
            "flat",
        ),
        (run(50, val_psnr=[15, 18, *noisy(19.8, 10)]), "warning metric-plateau", "19.8 dB"),
        (run(1, TrainingFacts(counts_epochs=True), psnr=noisy(13, 10)), "warning metric-plateau", "13.0 dB"),
        (
            run(50, TrainingFacts(bicubic_psnr=28), val_psnr=noisy(25, 9)),
            "warning metric-plateau",
            "28.0 dB of bicubic",
        ),
        (run(50, loss=noisy(0.2, 9), val_psnr=[17.1, 18.9] + [19.1234] * 7), "warning weights-frozen", "not to change"),
        (
            TrainingFacts(frozen=[FrozenWeights("G", 500, "rebuilt")]),
            "error weights-frozen",
            "G has not changed since step 500",
        ),
        (TrainingFacts(retracing=[Retracing("f", 9, 9, training=True)]), "warning retracing", "training step is"),
        (TrainingFacts(retracing=[Retracing("test_step", 9, 9)]), "note retracing", "A function"),
        (TrainingFacts(input_wait=InputWait(20, 80, 100, "python")), "warning input-starved", "20%"),
        (run(50, loss=[0.0412] * 9), "warning weights-frozen", "not to change"),
        (run(data_time=[0.3] * 9, batch_time=[0.4] * 9), "warning input-starved", "75%"),
        (run(data_time=[0.1] * 9, compute_time=[0.3] * 9), "warning input-starved", "25%"),
        (TrainingFacts(placement=Placement(("Conv2D",))), "error ops-on-cpu", "on the CPU"),
    ],
)
def test_faults(facts, verdict, words):
    assert verdicts(facts) == [verdict]
    assert words in judge(facts)[0].message


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (PsnrCall(1, 1.08), None),
        (PsnrCall(255, 255), None),
        (PsnrCall(2, 1, low=0.2), None),
        (PsnrCall(255, None), None),
        (PsnrCall(255, 0), None),
        (PsnrCall(255, 1.08), "48 dB too high"),
        (PsnrCall(1, 250), "48 dB too low"),
        (PsnrCall(1, 1, low=-1), "6 dB too low"),
    ],
)
def test_psnr_max_val(call, message):
    found = [finding.message for finding in judge(TrainingFacts(psnr_calls=[call]))]
    assert found == ([f"PSNR reads about {message}"] if message else [])


def test_a_wrong_max_val_explains_the_plateau():
    facts = run(50, TrainingFacts(psnr_calls=[PsnrCall(1, 250)]), val_psnr=noisy(-20, 20))
    assert verdicts(facts) == ["warning psnr-max-val"]


def test_the_fix_for_waiting_names_only_what_the_pipeline_lacks():
    (finding,) = judge(TrainingFacts(input_wait=InputWait(5, 5, 50, "tf.data", prefetched=False, parallel_map=True)))
    assert "prefetch" in finding.fix
    assert "num_parallel_calls" not in finding.fix


@pytest.mark.parametrize("count", [0, 1, MOST_POINTS, MOST_POINTS + 1, 100_000])
def test_a_series_is_thinned_evenly_and_keeps_its_ends(count):
    series = Series((step, float(step)) for step in range(count))
    steps = [point.step for point in series.points]
    gaps = [after - before for before, after in zip(steps, steps[1:])]
    assert min(count, MOST_POINTS // 4) <= len(steps) <= MOST_POINTS + 1
    assert steps[:1] + steps[-1:] == ([0, count - 1] if count else [])
    assert max(gaps, default=0) <= 1 + 4 * count / MOST_POINTS
    assert series.detailed == sorted(set(series.detailed))
