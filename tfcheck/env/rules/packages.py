"""Packages that let TensorFlow start, and break something later."""

from __future__ import annotations

from tfcheck.env.commands import pip, set_variables
from tfcheck.env.facts import EnvFacts, numbers
from tfcheck.env.rules.imports import keras_2_wheel, wants_legacy_keras
from tfcheck.env.rules.wording import lines, tensorflow, warning
from tfcheck.findings import Finding, Severity

CODES = {
    "numpy": "numpy-abi-mismatch",
    "keras": "keras-version-mismatch",
    "protobuf": "import-failed",
    "h5py": "import-failed",
}
# TensorLayer 2 imports these without declaring them.
UNDECLARED = {"cv2": "opencv-python-headless", "matplotlib": "matplotlib"}


def outside_requirements(facts: EnvFacts) -> Finding | None:
    packages, requires = facts.python.packages, facts.build.requires
    names = [name for name in CODES if name in packages and name in requires]
    if not names:
        return None
    from packaging.specifiers import SpecifierSet  # a slow import, which logs never need

    outside = [name for name in names if not SpecifierSet(requires[name]).contains(packages[name], prereleases=True)]
    if not outside:
        return None
    evidence = (f"{name} {packages[name]} is installed; it asks for {name}{requires[name]}" for name in outside)
    return Finding(
        CODES[outside[0]],
        Severity.NOTE if facts.imported else Severity.WARNING,
        f"{tensorflow(facts)} asks for another version of {' and '.join(outside)}",
        lines(*evidence, "It imported all the same" if facts.imported else None),
        pip(facts, "install", *(name + requires[name] for name in outside)),
    )


def h5py_too_new(facts: EnvFacts) -> Finding | None:
    h5py = facts.python.packages.get("h5py")
    if not ((1,) < facts.release < (2, 4) and numbers(h5py) >= (3,)):
        return None
    return warning(
        "removed-api",
        f"{tensorflow(facts)} cannot load .h5 weights with h5py 3",
        f"h5py {h5py} is installed; loading ends in \"'str' object has no attribute 'decode'\"",
        pip(facts, "install", "h5py<3"),
    )


def tensorlayer_on_keras_3(facts: EnvFacts) -> Finding | None:
    tensorlayer = facts.python.packages.get("tensorlayer")
    if numbers(tensorlayer)[:1] != (2,) or facts.release < (2, 16) or wants_legacy_keras(facts):
        return None
    return warning(
        "keras-version-mismatch",
        f"TensorLayer {tensorlayer} and its scripts are written for Keras 2",
        f"{tensorflow(facts)} comes with Keras 3, whose optimizers refuse their Adam(tf.Variable(rate))",
        lines(pip(facts, "install", keras_2_wheel(facts)), set_variables(facts, {"TF_USE_LEGACY_KERAS": "1"})),
    )


def tensorlayer_imports_missing(facts: EnvFacts) -> Finding | None:
    tensorlayer = facts.python.packages.get("tensorlayer")
    absent = [module for module in UNDECLARED if facts.python.modules.get(module, "") is None]
    if numbers(tensorlayer)[:1] != (2,) or not absent:
        return None
    # Without the pin, the newest OpenCV would bring a NumPy that this TensorFlow cannot import.
    numpy = facts.python.packages.get("numpy")
    return warning(
        "import-failed",
        f"TensorLayer {tensorlayer} cannot be imported",
        f"It imports {' and '.join(absent)} without declaring {'them' if absent[1:] else 'it'}",
        pip(facts, "install", *(UNDECLARED[module] for module in absent), *([f"numpy=={numpy}"] if numpy else [])),
    )
