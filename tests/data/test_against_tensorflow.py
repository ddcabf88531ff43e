"""Our verdicts and kernels against the real TensorFlow. TFCHECK_FUZZ_CASES asks for a longer fuzz."""

import io
import os
import pickle
import random
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.data.trees import TRAIN_HR, TRAIN_LR, header, join_chunks, only_fault, picture
from tests.support import needs
from tfcheck.data import png
from tfcheck.data.check import check_data
from tfcheck.data.images import read_image

pytestmark = [pytest.mark.tensorflow, needs("tensorflow")]

CASES = int(os.environ.get("TFCHECK_FUZZ_CASES", "3000"))
DECODE = """
import pickle, sys
import tensorflow as tf
def decode(data):
    try:
        return tf.io.decode_png(data, channels=3).numpy()
    except tf.errors.OpError:
        return None
with open(sys.argv[1], "wb") as out:
    pickle.dump([decode(data) for data in pickle.load(sys.stdin.buffer)], out)
"""


def tensorflow_decodes(files, tmp_path):
    result = tmp_path / "decoded"
    subprocess.run([sys.executable, "-c", DECODE, result], input=pickle.dumps(files), capture_output=True, check=True)
    return pickle.loads(result.read_bytes())


def we_decode(data, tmp_path):
    (tmp_path / "case.png").write_bytes(data)
    facts, decoded = read_image(str(tmp_path / "case.png"))
    return facts, decoded and np.asarray(decoded.whole())


def damaged_bytes(data, rng):
    at = rng.randrange(len(data))
    return rng.choice(
        [
            data[:at],
            data[: -rng.randint(1, 6)],
            data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
            data[:at] + bytes(len(data[at : at + 9])) + data[at + 9 :],
            data[:at] + data[at + 1 :],
            data + rng.randbytes(5),
        ]
    )


def random_png(rng):
    """A file of any legal kind, damaged at no more than one level: rows, stream, chunks or bytes."""
    colour, depth = rng.choice(list(png.MODES))
    shape = png.Header(rng.randint(1, 20), rng.randint(1, 20), depth, colour, rng.random() < 0.3)
    level = rng.choice(["none", "rows", "stream", "chunks", "chunks", "bytes"])
    rows = b"".join(
        bytes([rng.randrange(5), *rng.choices([0, 1, 77, 200], k=length - 1)])
        for count, length in shape.passes()
        for _ in range(count)
    )
    stream = zlib.compress(damaged_bytes(rows, rng) if level == "rows" else rows, rng.choice([0, 1, 9]))
    stream = damaged_bytes(stream, rng) if level == "stream" else stream
    cut = rng.choice([len(stream), rng.randint(0, len(stream))])
    palette = [(b"PLTE", rng.randbytes(3 * rng.randint(1, 2**depth)))] if colour == png.PALETTE else []
    chunks = [header(*shape), (b"tEXt", b"a\0b"), *palette, (b"IDAT", stream[:cut]), (b"IDAT", stream[cut:])]
    chunks.append((b"IEND", b""))
    if level == "chunks":
        at, to = rng.randrange(len(chunks)), rng.randrange(len(chunks))
        kind, body = chunks[at]
        extra = rng.choice([b"PLTE", b"IDAT", b"IEND", b"tRNS", b"gAMA", b"prVt", b"CRIT", b"a1b2"])
        action = rng.choice(["drop", "move", "repeat", "edit", "add"])
        if action in ("drop", "move"):
            del chunks[at]
        if action in ("move", "repeat"):
            chunks.insert(to, (kind, body))
        if action == "edit":
            chunks[at] = kind, damaged_bytes(body or b"x", rng)
        if action == "add":
            chunks.insert(max(to, 1), (extra, rng.randbytes(rng.choice([0, 3, 4, 6]))))
    return damaged_bytes(join_chunks(chunks), rng) if level == "bytes" else join_chunks(chunks)


def random_jpeg(rng):
    image = Image.fromarray(picture(rng.randrange(9), 40, 24)).convert(rng.choice(["RGB", "L", "CMYK"]))
    content = io.BytesIO()
    image.save(content, "JPEG", progressive=rng.random() < 0.3)
    return damaged_bytes(content.getvalue(), rng)


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    rng, folder = random.Random(7), tmp_path_factory.mktemp("fuzz")
    pngs, jpegs = [random_png(rng) for _ in range(CASES)], [random_jpeg(rng) for _ in range(CASES // 10)]
    files = pngs + jpegs
    rows = [(data, theirs, *we_decode(data, folder)) for data, theirs in zip(files, tensorflow_decodes(files, folder))]
    return rows[:CASES], rows[CASES:]


def test_png_verdicts_and_pixels_are_tensorflows(verdicts):
    pngs, _ = verdicts
    assert 0.2 < np.mean([theirs is None for _, theirs, _, _ in pngs]) < 0.8
    for data, theirs, facts, ours in pngs:
        assert (facts.corrupt is not None) == (theirs is None), (data, facts)
        assert np.array_equal(ours, theirs), data


def test_jpeg_verdicts_are_tensorflows(verdicts):
    _, jpegs = verdicts
    assert 0.2 < np.mean([theirs is None for _, theirs, _, _ in jpegs]) < 0.8
    for data, theirs, facts, _ in jpegs:
        # TensorFlow now and then gets through a file whose end marker is damaged. We never pass one.
        assert (facts.corrupt is not None) == (theirs is None) or "no end marker" in facts.corrupt, (data, facts)


def test_tensorflows_own_kernels_are_named(root):
    script = (
        "import sys, tensorflow as tf\n"
        "for number, options in enumerate([{}, {'method': 'bicubic'}, {'method': 'bicubic', 'antialias': True}], 1):\n"
        "    hr = tf.io.decode_png(tf.io.read_file(f'{sys.argv[1]}/000{number}.png'))\n"
        "    lr = tf.saturate_cast(tf.round(tf.image.resize(hr, (30, 36), **options)), tf.uint8)\n"
        "    tf.io.write_file(f'{sys.argv[2]}/000{number}x4.png', tf.io.encode_png(lr))\n"
    )
    subprocess.run([sys.executable, "-c", script, root / TRAIN_HR, root / TRAIN_LR], capture_output=True, check=True)
    finding = only_fault(check_data(root))
    assert finding.paths == tuple(str(root / TRAIN_LR / f"000{number}x4.png") for number in (1, 2))
    assert "bilinear without antialiasing (the default of tf.image.resize" in finding.evidence
    assert "bicubic without antialiasing (tf.image.resize)" in finding.evidence
