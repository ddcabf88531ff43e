"""Stand-ins for what a test machine lacks: the NVIDIA driver, and wheels of other releases."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tfcheck.env.host import has_card

DOUBLES = Path(__file__).with_name("driver")
CUDA_12 = [
    "libcudart.so.12",
    "libcublas.so.12",
    "libcublasLt.so.12",
    "libcufft.so.11",
    "libcusolver.so.11",
    "libcusparse.so.12",
]
LIBRARIES = [*CUDA_12, "libcudnn.so.9"]
HEADER = """\
#define TF_CUDA_VERSION "12.5.1"
#define TF_CUDART_VERSION "12"
#define TF_CUBLAS_VERSION "12"
#define TF_CUSOLVER_VERSION "11"
#define TF_CURAND_VERSION "10"
#define TF_CUFFT_VERSION "11"
#define TF_CUSPARSE_VERSION "12"
#define TF_CUDNN_VERSION "9"
#define TF_CUDA_COMPUTE_CAPABILITIES 60, 70, 80, 89, 90
"""

needs_doubles = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc") or bool(has_card()) or any(Path("/usr/local").glob("cuda-12*")),
    reason="the driver doubles need Linux, gcc, and no real driver or toolkit to get in their way",
)


def build_doubles(folder, *sonames):
    subprocess.run(["sh", DOUBLES / "build.sh", folder, *sonames], check=True)
    return folder


def compile_library(path, *options, source=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-o", path, "-x", "c", "-", "-x", "none", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def environment(*folders, **variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("CUDA_", "TF_", "LD_LIBRARY"))}
    path = {"LD_LIBRARY_PATH": ":".join(map(str, folders))} if folders else {}
    return {**kept, "SHELL": "/bin/sh", **path, **variables}


class Installation:
    """A real, empty virtual environment, into which a test lays the files of a wheel."""

    def __init__(self, root):
        venv.create(root, symlinks=os.name != "nt")
        self.root = root
        self.python = str(root / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
        self.site = next(root.glob("**/site-packages"))

    def write(self, name, text=""):
        path = self.site / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def record(self, name, version, *requirements):
        self.write(f"{name}-{version}.dist-info/METADATA", "".join(f"Requires-Dist: {each}\n" for each in requirements))

    def tensorflow(self, version="2.21.0", *, source="", cuda=True, header=HEADER, info="", requires=()):
        self.record("tensorflow", version, *requires)
        self.write("tensorflow/__init__.py", source)
        self.write("tensorflow/python/platform/build_info.py", info or f"build_info = [('is_cuda_build', {cuda})]")
        self.write("tensorflow/include/third_party/gpus/cuda/cuda_config.h", header)
        return self

    def framework(self, *folders):
        """TensorFlow's own library, with a RUNPATH to those of NVIDIA's wheels, and a function that calls dlopen."""
        runpath = ":".join(f"$ORIGIN/../nvidia/{folder}/lib" for folder in folders)
        source = "#include <dlfcn.h>\nint opens(const char *name) { return dlopen(name, RTLD_NOW) != 0; }"
        path = self.site / "tensorflow/libtensorflow_framework.so.2"
        return compile_library(path, f"-Wl,--enable-new-dtags,-rpath,{runpath}", "-ldl", source=source)
