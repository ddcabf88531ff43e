import contextlib
import random
from pathlib import Path

import pytest

from tests.logs.support import GPU, TRACEBACK, alarms, report_on
from tfcheck.findings import CODES, CannotCheck
from tfcheck.logs.causes import CAUSES, likely
from tfcheck.logs.explain import explain
from tfcheck.render.json import render_json
from tfcheck.render.terminal import render_text

ON_GPU = "and type float on /job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc"
BAR = "50/50 [==============================] - 10s 200ms/step - loss: 0.1\n"
RAN_OUT = "UserWarning: Your input ran out of data; interrupting training.\n"


def oom(shape):
    return f"ResourceExhaustedError: OOM when allocating tensor with shape[{shape}] {ON_GPU}"


def keras_3(counter, loss=0.1):
    return f"{counter} {'━' * 20} 1s 20ms/step - loss: {loss}\n"


ERRORS = [
    ("oom-gpu", oom("16,64,96,96")),
    ("oom-gpu", oom("1,64,256,256")),
    ("oom-gpu", 'File "model.py", line 3, in upscale_block\n' + oom("16,96,96,64")),
    ("oom-gpu", "ResourceExhaustedError: Out of memory while trying to allocate 9663676416 bytes."),
    ("oom-gpu", "CUDNN_STATUS_ALLOC_FAILED\nNotFoundError: No algorithm worked!"),
    ("oom-validation", oom("1,256,678,1020")),
    ("oom-validation", oom("32,96,96,64") + " [Op:__inference_predict_function_1]"),
    ("oom-fixed-cost", oom("294912,1024")),
    ("oom-fixed-cost", oom("3,3,512,512")),
    ("oom-cpu", "MemoryError"),
    ("oom-cpu", "numpy.core._exceptions._ArrayMemoryError: Unable to allocate 26.0 GiB for an array with shape (8, 9)"),
    ("script-failed", "ResourceExhaustedError: g.h5; No space left on device"),
    ("cudnn-init-failed", "NotFoundError: No algorithm worked!"),
    (
        "channel-mismatch",
        "InvalidArgumentError: assertion failed: [Need value.shape >= size, got ] [500 400 1] [96 96 3]",
    ),
    ("channel-mismatch", "InvalidArgumentError: Incompatible shapes: [1,96,96] vs. [3]"),
    ("channel-mismatch", "ValueError: could not broadcast input array from shape (96,96,4) into shape (96,96)"),
    ("crop-too-large", "InvalidArgumentError: assertion failed: [Need value.shape >= size, got ] [50 400 3] [96 96 3]"),
    ("crop-too-large", "top = randint(0, height - crop)\nValueError: low >= high"),
    ("empty-dataset", "chosen = randint(0, len(files))\nValueError: low >= high"),
    ("empty-dataset", "UnboundLocalError: local variable 'fake_hr_patchs' referenced before assignment"),
    ("lr-hr-mismatch", "InvalidArgumentError: Cannot add tensor to the batch: [tensor]: [93,96,3], [batch]: [96,96,3]"),
    ("lr-hr-mismatch", "ValueError: expected input_1 to have 4 dimensions, but got array with shape (4, 1)"),
    (
        "hardcoded-shape",
        "ValueError: Cannot feed value of shape (2, 9, 9, 3) for Tensor 'x', which has shape (16, 9, 9, 3)",
    ),
    ("hardcoded-shape", "ValueError: expected shape=(None, 96, 96, 3), found shape=(1, 64, 64, 3)"),
    ("hardcoded-shape", "AssertionError: number of images should be equal or less than size[0] * size[1] 16"),
    ("script-failed", "InvalidArgumentError: Incompatible shapes: [1,8,8,64] vs. [1,8,8,32]"),
    ("weights-file-invalid", "ValueError: Object arrays cannot be loaded when allow_pickle=False"),
    ("removed-api", "AttributeError: module 'scipy.misc' has no attribute 'imresize'"),
    ("removed-api", 'File "utils.py", line 1954, in save_npz\nValueError: setting an array element with a sequence.'),
    ("removed-api", "AttributeError: module 'tensorflow' has no attribute 'placeholder'"),
    ("keras-version-mismatch", "AttributeError: module 'keras._tf_keras.keras.layers' has no attribute 'experimental'"),
    ("keras-version-mismatch", "ValueError: The filename must end in `.weights.h5`. Received: filepath=g.h5"),
    ("stale-cache", "NotFoundError: caches/X4.cache.data-00000-of-00001; No such file or directory"),
    ("keras-version-mismatch", "AttributeError: 'tuple' object has no attribute 'as_list'"),
    ("keras-version-mismatch", "TypeError: ModelCheckpoint.__init__() got an unexpected keyword argument 'period'"),
    ("keras-version-mismatch", "ValueError: Could not interpret optimizer identifier: <keras.optimizers.Adam object>"),
    ("keras-version-mismatch", "AttributeError: module 'keras.backend' has no attribute 'mean'"),
    ("removed-api", "AttributeError: module 'keras.backend' has no attribute 'image_dim_ordering'"),
    ("removed-api", "NameError: name 'xrange' is not defined"),
    ("removed-api", "RuntimeError: tf.gradients is not supported when eager execution is enabled."),
    ("removed-api", "y = tf.nn.dropout(x, keep_prob=p)\nTypeError: got an unexpected keyword argument 'keep_prob'"),
    ("script-failed", "y = upscale(x, by=2)\nTypeError: upscale() got an unexpected keyword argument 'by'"),
    ("weights-file-invalid", "OSError: Unable to open file (wrong B-tree signature)"),
    ("weights-file-invalid", "graph.ParseFromString(f.read())\nDecodeError: Error parsing message"),
    (
        "weights-frozen",
        "grads, variables = zip(*grads_and_vars)\nValueError: not enough values to unpack (expected 2, got 0)",
    ),
    ("empty-dataset", "RuntimeError: There are no training images in ./hr"),
    ("empty-dataset", "mean = total / len(pairs)\nZeroDivisionError: division by zero"),
    ("script-failed", "gain = signal / noise\nZeroDivisionError: division by zero"),
    ("empty-dataset", "first = read(files[0])\nIndexError: list index out of range"),
    ("script-failed", "folder = sys.argv[1]\nIndexError: list index out of range"),
    ("empty-dataset", "FileNotFoundError: [Errno 2] No such file or directory: 'DIV2K/HR/0001.png'"),
    ("script-failed", "plt.savefig(name)\nFileNotFoundError: [Errno 2] No such file or directory: 'images/1.png'"),
    ("empty-dataset", "OutOfRangeError: FIFOQueue 'q' is closed and has insufficient elements (requested 8)"),
    ("input-ran-out", "batch = next(batches)\nStopIteration"),
    ("corrupt-image", "rows = image.shape[0]\nAttributeError: 'NoneType' object has no attribute 'shape'"),
    ("script-failed", "rows = table.shape[0]\nAttributeError: 'NoneType' object has no attribute 'shape'"),
    ("channel-mismatch", "img.reshape(8, 8, 3)\nValueError: cannot reshape array of size 256 into shape (8,8,3)"),
    ("script-failed", "img.reshape(8, 8, 3)\nValueError: cannot reshape array of size 250 into shape (8,8,3)"),
    ("channel-mismatch", "height, width = image.shape\nValueError: too many values to unpack (expected 2)"),
    ("channel-mismatch", "ValueError: Cannot feed value of shape (1, 9, 9, 1, 3) for 'x', of shape (?, 9, 9, 1)"),
    ("oom-fixed-cost", "InternalError: CUDA runtime implicit initialization on GPU:0 failed. Status: out of memory"),
    ("removed-api", "ModuleNotFoundError: No module named \u2018keras.legacy\u2019"),
    ("removed-api", "AttributeError: 'Sequential' object has no attribute '_layers'"),
    ("script-failed", "AttributeError: 'Trainer' object has no attribute 'layers'"),
    ("removed-api", "w = pickle.load(f)\nUnicodeDecodeError: 'ascii' codec can't decode byte 0xbd in position 1"),
    ("keras-version-mismatch", "TypeError: Expected a Model instance. Received: <tf_keras.src.engine.Functional>"),
    ("lr-hr-mismatch", "ValueError: Error when checking target: expected g to have shape (8, 8, 3) but got (8, 7, 3)"),
    (
        "hardcoded-shape",
        "ValueError: dense: expected axis -1 of input shape to have value 18432, "
        "but received input with shape (8, 8192)",
    ),
    ("hardcoded-shape", "plt.subplot(4, 4, i + 1)\nValueError: num must be an integer with 1 <= num <= 16, not 17"),
    ("corrupt-image", 'File "lib/PIL/PngImagePlugin.py", line 1, in read\nstruct.error: unpack requires 4 bytes'),
    ("driver-too-old", "InternalError: cudaGetDevice() failed. Status: initialization error"),
    ("cudnn-init-failed", "InternalError: Blas GEMM launch failed : a.shape=(8, 9)"),
    ("cudnn-init-failed", "InternalError: cuDNN launch failure : input shape([2,3,64,64]) filter shape([3,3,3,8])"),
    ("channel-mismatch", "InvalidArgumentError: Number of channels must be 3 or 4, was 2"),
    ("channel-mismatch", "ValueError: ... but specified shape (3, 3, 4, 16) and found shape (3, 3, 3, 16)."),
    ("lr-hr-mismatch", "RuntimeError: stack expects each tensor to be equal size, but got [3, 8, 8] and [3, 7, 8]"),
    ("nan-loss", "InvalidArgumentError: [Condition x >= y did not hold element-wise:] [x (out:0) = ] [[nan][nan]]"),
    ("numpy-abi-mismatch", "ModuleNotFoundError: No module named 'numpy._core'"),
    ("removed-api", "ValueError: You are trying to load a weight file containing 9 layers into a model with 0 layers"),
    ("hardcoded-shape", "ValueError: could not broadcast input array from shape (96,96,3) into shape (0,96,3)"),
    ("channel-mismatch", "ValueError: expected min_ndim=4, found ndim=3. Full shape received: (None, 48, 48)"),
    ("script-failed", "ValueError: expected min_ndim=4, found ndim=3. Full shape received: (48, 48, 3)"),
    ("lr-hr-mismatch", "RuntimeError: The size of tensor a (96) must match the size of tensor b (48) at dimension 3"),
    ("lr-hr-mismatch", "ValueError: Scale mismatches. GT (97, 96) is not 4x multiplication of LQ (24, 24)."),
    ("corrupt-image", "DataLossError: corrupted record at 4096"),
    ("oom-gpu", "torch.cuda.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB"),
    ("import-failed", "ModuleNotFoundError: No module named '_pywrap_tensorflow_internal'"),
    ("oom-cpu", "AbortedError: Operation received an exception:Status: 1, message: could not create a memory object"),
    ("nchw-on-cpu", "UnimplementedError: The Conv2D op currently only supports the NHWC tensor format on the CPU."),
    ("script-failed", "NameError: name 'os' is not defined"),
]


@pytest.mark.parametrize(("code", "error"), ERRORS)
def test_one_error_has_one_cause(code, error):
    assert [finding.code for finding in explain(TRACEBACK + error)] == [code]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("host-memory-killed", BAR.strip() + "Killed"),
        ("host-memory-killed", "run.sh: line 3: 12345 Killed                  python train.py"),
        ("host-memory-killed", "Process finished with exit code 137"),
        ("host-memory-killed", "slurmstepd: error: Detected 1 oom_kill event in StepId=1.batch."),
        ("oom-cpu", "terminate called after throwing an instance of 'std::bad_alloc'\nAborted (core dumped)"),
        ("host-memory-killed", "./go.sh: 7: 4321 killed   PYTHONPATH=. python3 train.py"),
        ("oom-cpu", "could not allocate pinned host memory of size: 4294967296"),
        ("oom-gpu", "failed to allocate 3.00G (3221225472 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY"),
        ("oom-gpu", "ResourceExhaustedError       Traceback (most recent call last)\nCell In[3], line 1"),
        ("oom-gpu", "I bfc_allocator.cc:1] InUse at 7f00 of size 256 next 2"),
        ("host-memory-killed", "The node was low on resource: memory."),
        ("nan-loss", "100 0.7 1.2\n200 nan nan\n300 nan nan\n400 nan nan"),
        ("script-failed", BAR + "Segmentation fault (core dumped)"),
        ("script-failed", BAR + TRACEBACK),
        ("script-failed", BAR + "OP_REQUIRES failed at gather_op.cc:1 : INVALID_ARGUMENT: indices[0] = 9"),
        ("oom-gpu", "I bfc_allocator.cc:1] 4 Chunks of size 1048576 totalling 4.00MiB"),
        ("cuda-library-missing", "Could not dlopen library 'libcublas.so.10.0'; dlerror: No such file or directory"),
        ("host-memory-killed", "srun: error: node7: task 0: Out Of Memory"),
        ("host-memory-killed", BAR + "`Killed`"),
        ("driver-missing", "WARNING: The NVIDIA Driver was not detected."),
        ("script-failed", "zsh: illegal hardware instruction  python train.py"),
        ("ops-on-cpu", GPU + "model/conv2d/Conv2D: (Conv2D): /job:localhost/replica:0/task:0/device:CPU:0"),
        ("input-ran-out", "Epoch 1/3\n" + keras_3("50/100") + RAN_OUT + keras_3("100/100") * 2),
        ("input-ran-out", "Epoch 1/3\n" + RAN_OUT + keras_3("9/9") + "Epoch 2/3\n" + keras_3("9/9", "0.0000e+00")),
        ("weights-frozen", 'Model: "generator"\nTrainable params: 0\nEpoch 1/3\n' + BAR),
    ],
)
def test_faults_without_a_traceback(code, text):
    assert alarms(text) == [code]


@pytest.mark.parametrize(
    "text",
    [
        "Exception ignored in: <function A.__del__>\n" + TRACEBACK + "TypeError: 'NoneType' object is not callable\n",
        TRACEBACK + "KeyboardInterrupt\n",
        "AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'\n",
        "RuntimeWarning: numpy.ufunc size changed. Expected 192 from C header, got 216\n",
        "failed to allocate 3.00G (3221225472 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory\n",
        "AutoGraph could not transform tf.nn.f(). Cause: f() got an unexpected keyword argument 'x'\n",
        "OP_REQUIRES failed at save_restore_v2_ops.cc:1 : NOT_FOUND: Key step not found in checkpoint\n",
        '"OOMKilled": false\n',
        "0 1.5 NaN\n1 2.5 NaN\n2 3.5 NaN\n",
        "Found 0 images smaller than the crop\nbest_loss: inf\nKilled 3 idle workers\n",
        "slurmstepd: error: JOB 1 CANCELLED DUE TO TIME LIMIT\nKilled\n",
        "Epoch 1/3\n50/Unknown 1s 20ms/step - loss: 0.1\n" + RAN_OUT,
        "5 out of the last 5 calls to <function predict_function at 0x7f> triggered tf.function retracing.\n",
        "Executing op DecodePng in device /job:localhost/replica:0/task:0/device:CPU:0\n",
        f"OP_REQUIRES failed: OOM when allocating tensor with shape[9] {ON_GPU}\nnote: Replayed [oom-recovered]\n",
    ],
)
def test_frightening_lines_raise_no_alarm(text):
    assert alarms(GPU + text + BAR) == []


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("libdevice-missing", "Can't find libdevice directory ${CUDA_DIR}/nvvm/libdevice.\n"),
        ("gpu-arch-unsupported", "TensorFlow was not built with CUDA kernel binaries compatible with this card\n"),
        ("input-ran-out", keras_3("90/90") + "Epoch 2/3\n" + keras_3("2/90") + RAN_OUT),
    ],
)
def test_a_warning_whose_outcome_is_not_shown_is_a_note(code, text):
    assert [(finding.code, finding.severity) for finding in report_on(text).findings] == [(code, "note")]


def test_a_slow_start_is_not_mentioned_once_steps_follow():
    assert report_on("Can't find libdevice directory\n" + BAR).findings == []


def test_a_finding_points_at_the_users_own_line():
    library = '  File "/venv/lib/python3.9/site-packages/keras/layer.py", line 5, in call\n'
    (finding,) = explain(TRACEBACK + library + "InvalidArgumentError: Invalid PNG data, size 4096")
    assert finding.where == "train.py:9"
    assert "4096 bytes" in finding.fix


def test_the_users_line_is_found_past_an_error_that_a_library_wrapped():
    text = """Traceback (most recent call last):
  File "/env/site-packages/numpy/lib/_npyio_impl.py", line 494, in load
_pickle.UnpicklingError: invalid load key, 'v'.

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "train.py", line 4, in <module>
  File "/src/tfcheck/agent/hooks.py", line 54, in reach
  File "/env/site-packages/numpy/lib/_npyio_impl.py", line 496, in load
_pickle.UnpicklingError: Failed to interpret file 'vgg19.npy' as a pickle
"""
    assert [(each.code, each.where) for each in explain(text)] == [("weights-file-invalid", "train.py:4")]


def test_a_missing_gpu_does_not_hide_what_ended_the_run():
    start = "failed call to cuInit: UNKNOWN ERROR (303)\n" + TRACEBACK
    assert alarms(start + "KeyError: 'scale'") == ["driver-missing", "script-failed"]
    assert alarms(start + ERRORS[-2][1]) == ["driver-missing", "nchw-on-cpu"]
    assert alarms(start + ERRORS[3][1]) == ["driver-missing", "oom-cpu"]


def test_an_allocation_that_was_retried_does_not_explain_a_later_error():
    retried = "failed to allocate 3.00G (3221225472 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY\n"
    assert alarms(retried + TRACEBACK + "KeyError: 'scale'") == ["script-failed"]


def test_an_h5py_error_under_tensorlayer_gets_its_own_fix_at_the_scripts_line():
    frames = (
        '  File "train.py", line 9, in <module>\n'
        '  File "/env/site-packages/tensorlayer/files/utils.py", line 2716, in load_hdf5_to_weights_in_order\n'
        '  File "h5py/h5f.pyx", line 102, in h5py.h5f.open\n'
    )
    error = "AttributeError: 'str' object has no attribute 'decode'"
    [finding] = report_on(f"Traceback (most recent call last):\n{frames}{error}").findings
    assert (finding.where, "npz_dict" in finding.fix) == ("train.py:9", True)


def test_one_message_gets_one_cause():
    frame = '  File "/env/site-packages/tensorlayer/files/utils.py", line 1954, in save_npz\n'
    error = "ValueError: setting an array element with a sequence. The requested array has an inhomogeneous shape"
    assert alarms(TRACEBACK + frame + error) == ["removed-api"]


def test_the_table_uses_known_codes_and_phrases_that_can_match():
    causes = (*CAUSES, *likely.CAUSES)
    phrases = [phrase for cause in causes for phrase in (*cause.phrases, *cause.after, *cause.unless)]
    assert {cause.code for cause in causes} <= CODES
    assert [
        phrase for phrase in phrases if "_" in phrase or phrase.replace("\\S", "") != phrase.replace("\\S", "").lower()
    ] == []


@pytest.mark.parametrize("seed", range(20))
def test_shuffled_scraps_of_logs_give_a_report(seed):
    noise = random.Random(seed)
    logs = [path.read_text("utf-8") for path in sorted(Path(__file__).with_name("cases").glob("*.log"))]
    logs += [error for _, error in ERRORS]
    oddities = ["nan", "1e999", "9" * 5000, "-", "/0", "İ", "{0}", "\n", "0/0", " ", "\x1b[", "٣"]
    for _ in range(20):
        scraps = []
        for log in noise.choices(logs, k=12):
            start = noise.randrange(len(log))
            scraps += [log[start : start + noise.randrange(600)], noise.choice(oddities)]
        with contextlib.suppress(CannotCheck):
            report = report_on("".join(scraps))
            assert {finding.code for finding in report.findings} <= CODES
            assert render_text(report).startswith("\x1b")
            assert render_json(report).startswith("{")
