import shutil
import subprocess

import pytest

from tfcheck.env.commands import pip, set_variables
from tfcheck.env.facts import EnvFacts, Host, Python
from tfcheck.env.host import has_card, shell_in


@pytest.mark.parametrize(
    ("shell", "expected"),
    [
        ("sh", "export A='x y'\nunset B"),
        ("fish", "set -gx A 'x y'\nset -e B"),
        ("csh", "setenv A 'x y'\nunsetenv B"),
        ("cmd", 'set "A=x y"\nset "B="'),
        ("powershell", "$env:A = 'x y'\nRemove-Item Env:B"),
    ],
)
def test_variables_in_each_shell(shell, expected):
    assert set_variables(EnvFacts(Host(shell=shell)), {"A": "x y", "B": None}) == expected


@pytest.mark.skipif(not shutil.which("sh"), reason="needs sh")
def test_a_path_stays_text():
    path = '/it\'s $(echo x) `y` "z"'
    command = set_variables(EnvFacts(), {"A": path}) + '\nprintf %s "$A"'
    assert subprocess.check_output(["sh", "-c", command], text=True) == path


@pytest.mark.parametrize(
    ("shell", "installer", "expected"),
    [
        ("sh", "pip", "'a b/python' -m pip install 'numpy<2'"),
        ("sh", "uv", "uv pip install --python 'a b/python' 'numpy<2'"),
        ("cmd", "pip", '"a b/python" -m pip install "numpy<2"'),
        ("powershell", "pip", "& 'a b/python' -m pip install 'numpy<2'"),
    ],
)
def test_pip_in_each_shell(shell, installer, expected):
    assert pip(EnvFacts(Host(shell=shell), Python("a b/python", installer=installer)), "install", "numpy<2") == expected


def test_which_shell():
    assert shell_in({"SHELL": "/usr/bin/fish"}, "Linux") == "fish"
    assert shell_in({"PROMPT": "$P$G"}, "Windows") == "cmd"
    assert shell_in({}, "Windows") == "powershell"
    assert shell_in({"SHELL": "/usr/bin/bash"}, "Windows") == "sh"


@pytest.mark.skipif(not shutil.which("sh"), reason="reads Linux's files")
@pytest.mark.parametrize(
    ("devices", "expected"),
    [
        pytest.param([("0x8086", "0x030000"), ("0x10de", "0x030200")], True, id="a card"),
        pytest.param([("0x8086", "0x030000"), ("0x10de", "0x060400")], False, id="only a bridge of NVIDIA's"),
        pytest.param([], None, id="the bus is hidden"),
    ],
)
def test_card_on_the_bus(tmp_path, devices, expected):
    for index, (vendor, kind) in enumerate(devices):
        folder = tmp_path / f"sys/bus/pci/devices/{index}"
        folder.mkdir(parents=True)
        (folder / "vendor").write_text(vendor + "\n")
        (folder / "class").write_text(kind + "\n")
    assert has_card(tmp_path) is expected
