import pytest

from tfcheck.agent.oom_messages import means_out_of_memory, read_oom

TENSOR = "OOM when allocating tensor with shape[16,64,96,96] and type {} on /job:localhost/replica:0/task:0/device:{}"


@pytest.mark.parametrize(
    ("name", "message", "expected"),
    [
        ("ResourceExhaustedError", TENSOR.format("float", "GPU:0"), True),
        ("tensorflow.python.framework.errors_impl.ResourceExhaustedError", "failed to allocate memory", True),
        ("ResourceExhaustedError", "g.h5; No space left on device", False),
        ("InternalError", "Failed copying input tensor: Dst tensor is not initialized.", True),
        ("InternalError", "Autotuning failed: RESOURCE_EXHAUSTED: no room", True),
        ("UnknownError", "Failed to get convolution algorithm.", False),
        ("NotFoundError", "No algorithm worked!", False),
        ("_ArrayMemoryError", "Unable to allocate 26.0 GiB for an array", True),
        ("ValueError", "OOM when allocating", False),
    ],
)
def test_means_out_of_memory(name, message, expected):
    assert means_out_of_memory(name, message) is expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (TENSOR.format("half", "GPU:1 by allocator GPU_1_bfc"), ("GPU:1", (16, 64, 96, 96), "half", 18874368)),
        (
            TENSOR.format("uint8", "CPU:0 by allocator bfc_cpu_allocator_for_gpu"),
            ("CPU:0", (16, 64, 96, 96), "uint8", 9437184),
        ),
        ("OOM when allocating tensor of shape [2,3] and type float", (None, (2, 3), "float", 24)),
        ("Out of memory while trying to allocate 1024 bytes.", (None, None, None, 1024)),
        ("Out of memory while trying to allocate 64.00TiB", (None, None, None, 2**46)),
        (
            "Failed copying to /device:GPU:0 in order to run A: Dst tensor is not initialized",
            ("GPU:0", None, None, None),
        ),
        ("failed to allocate memory", (None, None, None, None)),
    ],
)
def test_read_oom(message, expected):
    assert read_oom(message) == expected
