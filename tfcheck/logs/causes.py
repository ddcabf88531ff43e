"""Messages that name their cause, or nearly: what the libraries print, and what it means.

Phrases are patterns for `LogText.find`: lower case, with a space for each underscore. Where several entries share a
code, the first that matches speaks for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tfcheck.findings import Finding, Severity
from tfcheck.logs.text import Hit, LogText
from tfcheck.logs.tracebacks import user_frame

CONTEXT = 1500


@dataclass(frozen=True)
class Cause:
    code: str
    message: str
    fix: str  # {0} is the phrase's first group
    phrases: tuple[str, ...]
    after: tuple[str, ...] = ()  # one of these must come shortly before, for a phrase that has other meanings too
    severity: Severity = Severity.ERROR


FIND_FILES = "`tfcheck data ROOT` names the files."
LEGACY_KERAS = "Or keep Keras 2: install the tf_keras that matches TensorFlow and set TF_USE_LEGACY_KERAS=1."
FETCH_AGAIN = "Fetch the real file, and compare its size with the published one."
WEIGHT_READERS = (
    "\\.np[yz]",
    "np\\.load",
    "npyio",
    "pickle\\.load",
    "weights",
    "vgg",
    "load model",
    "checkpoint",
    "\\.h5",
)

NO_ROOM = ("low >= high", "high <= 0", "empty range (?:for|in) rand", "need minval < maxval")
CROP_TOO_LARGE = (
    "crop-too-large",
    "An image is smaller than the random crop",
    "Use a smaller crop that is a multiple of the scale, or leave those files out: `tfcheck data ROOT --crop N` "
    "names them. Do not enlarge HR images, which spoils the target.",
)

IMAGES = (
    Cause(
        "corrupt-image",
        "A PNG file is cut short or damaged",
        "TensorFlow names no file, but this one is {0} bytes long. `tfcheck data ROOT` finds it; replace it.",
        ("invalid png (?:data|header), (?:data )?size (\\d+)",),
    ),
    Cause(
        "corrupt-image",
        "An image file is cut short, damaged or no image at all",
        f"Replace or remove it. {FIND_FILES}",
        (
            "invalid png",
            "invalid jpeg data",
            "invalid gif data",
            "incomplete bmp content",
            "unknown image file format",
            "jpeg::uncompress failed",
            "expected image \\(jpeg, png, or gif\\), got",
            "unable to decode bytes as jpeg",
            "image file is truncated",
            "cannot identify image file",
            "broken png file",
            "broken data stream when reading",
            "truncated file read",
            "unrecognized data stream contents",
            "libpng error: ",
            "not a jpeg file",
            "png input buffer is incomplete",
            "trying to decode bmp format using a wrong op",
            "input size should match \\(header size",
            "could not find a (?:format|backend) to (?:read|open)",
            "decompression error in idat",
        ),
    ),
    Cause(
        "corrupt-image",
        "An image file is empty",
        f"Replace or remove it. {FIND_FILES}",
        ("input is empty", "attempt to decode an empty"),
        after=("decode", "invalid ?argument"),
    ),
    Cause(
        "corrupt-image",
        "A JPEG file is damaged; it decodes, with grey or garbled parts",
        f"Replace or remove it. {FIND_FILES}",
        ("premature end of jpeg", "corrupt jpeg data: (?:premature|bad)"),
        severity=Severity.WARNING,
    ),
    Cause(
        *CROP_TOO_LARGE,
        (
            "the size of cropping should smaller",
            "width must be >= target \\+ offset",
            "height must be >= target \\+ offset",
            "required crop size.{0,40} (?:is )?larger th",
            "crop (?:size|height|width).{0,60} (?:larger|greater|bigger) th[ae]n",
            "smaller than (?:the )?(?:patch|crop) size",
            "the crop size should be smaller",
        ),
    ),
    Cause(
        *CROP_TOO_LARGE,
        NO_ROOM,
        after=("crop", "patch"),
    ),
    Cause(
        "empty-dataset",
        "The data set is empty",
        "Check the path and the file pattern: unzipping often doubles the folder, and *.png finds no JPEG files. "
        "There must be at least one full batch. `tfcheck data ROOT` shows the folders found and expected.",
        (
            "no files matched pattern",
            "found 0 (?:images|files|validated image filenames)(?! (?:with|that|which|small|larg|to |corrupt|bad))",
            "no images found in",
            "unexpected result of .train function. \\(empty logs\\)",
            "expect x to be a non-empty array",
            "expected input data to be non-empty",
            "empty training data",
            "the (?:py)?dataset has length 0",
            "zero-size array to reduction operation m",
            "but the sequence has length 0",
            "buffer size must be greater than zero",
            "with n samples=0",
            "training data contains 0 samples",
            "need at least one array to (?:stack|concatenate)",
            "cannot choose from an empty sequence",
            "cannot be empty unless no samples are taken",
            "must be greater than 0 unless no samples are taken",
            "input 'filename' of 'readfile' op has type float32",
            "requires a non-null input tensor",
            "no (?:png|jpe?g|training|image) (?:files|images) (?:in|found|were found)",
            "should be a positive integer value, but got num samples=0",
            "variable '(?:fake [a-z ]+|(?:epoch )?logs|batch outputs|[a-z]+ patche?s|[a-z ]*loss)' "
            "(?:referenced before|where it is not associated)",
        ),
    ),
    Cause(
        "empty-dataset",
        "The data set gave no batch when one was drawn: it is empty, or used up",
        "Check the path and the file pattern, and that there is at least one full batch. To draw batches with next() "
        "for longer than one pass, add .repeat().",
        ("outofrangeerror: .{0,200}?end of sequence", "stopiteration"),
        after=("next\\(iter\\(",),
    ),
    Cause(
        "empty-dataset",
        "The data folder is not where the script looks",
        "Correct the path, which is relative to the folder that you start in. `tfcheck data ROOT` shows the folders "
        "found and expected.",
        ("no such file or directory", "cannot find the path specified", "could not find directory"),
        after=("matchingfiles", "listdir", "scandir", "load file list", "from directory"),
    ),
    Cause(
        "empty-dataset",
        "The data set is empty, or has fewer images than the script draws at once",
        "Check the path and the file pattern. `tfcheck data ROOT` shows the folders found and expected.",
        (*NO_ROOM, "larger sample than population", "sample larger than population"),
        after=("len\\(", "\\.shape\\[0\\], ?(?:size|batch)", "batch size", "range\\(\\) \\(0, ?0,"),
    ),
    Cause(
        "crop-too-large",
        "A random position was drawn from an empty range, most likely because an image is smaller than the crop",
        CROP_TOO_LARGE[2],
        NO_ROOM,
    ),
    Cause(
        "corrupt-image",
        "OpenCV read no image: the file is damaged, or its path is wrong",
        f"cv2.imread returns None for either. {FIND_FILES}",
        ("! src\\.empty\\(\\)", "!ssize\\.empty\\(\\)"),
    ),
    Cause(
        "stale-cache",
        "A data set's cache was left half written by an earlier run",
        "Make sure that no other run uses it, then delete that cache's files (.lockfile, .index and .data-*). "
        "It is built again in the next full pass.",
        (
            "cache lockfile already exists",
            "concurrent caching iterator running",
            "cache\\.data-\\d+-of-\\d+\\S{0,30} ?[;:] (?:no such file|the system cannot find)",
        ),
    ),
    Cause(
        "hardcoded-shape",
        "The grid of sample images is too small for the batch",
        "Derive the grid from the batch, or save only as many images as it holds: images[:rows * columns].",
        ("number of images should be equal or less than size",),
    ),
)

WEIGHTS = (
    Cause(
        "weights-file-invalid",
        "The weights file is a Git LFS pointer, not the weights",
        "Run `git lfs pull`, or download the file itself. A pointer is about 130 bytes of text.",
        ("invalid load key, 'v'",),
    ),
    Cause(
        "weights-file-invalid",
        "The weights file is a saved web page, not the weights",
        f"{FETCH_AGAIN} Use the page's raw or download link.",
        ("invalid load key, '(?:<|.x0a)'",),
    ),
    Cause(
        "weights-file-invalid",
        "NumPy 1.16.3 and later refuse a pickled weights file by default; the file itself is fine",
        "If you trust the file, pass allow_pickle=True to the np.load call that reads it.",
        ("object arrays cannot be loaded when allow pickle",),
    ),
    Cause(
        "weights-file-invalid",
        "The weights file is a pointer, a web page or a partial download",
        f"{FETCH_AGAIN} Do not set allow_pickle to get past this.",
        (
            "failed to interpret file .{1,300}? as a pickle",
            "invalid load key",
            "pickle data was truncated",
            "cannot load file containing pickled data",
            "contains pickled \\(object\\) data",
            "file signature not found",
            "truncated file: eof",
            "bad object header version",
            "not an sstable",
            "read (?:less|fewer) bytes than requested",
            "checksum does not match: stored",
            "unexpected end of file while reading",
            "ensure the file is an accessible .\\.keras. zip file",
        ),
    ),
    Cause(
        "weights-file-invalid",
        "The weights file is empty or cut short",
        FETCH_AGAIN,
        ("ran out of input", "no data left in file", "file is not a zip file", "failed to read all data for array"),
        after=WEIGHT_READERS,
    ),
    Cause(
        "weights-file-invalid",
        "The weights file is cut short",
        FETCH_AGAIN,
        ("cannot reshape array of size",),
        after=("in read array",),
    ),
)

VERSIONS = (
    Cause(
        "learning-rate-ignored",
        "The optimizer ignores lr= and trains at its default rate (0.001 for Adam)",
        "Write learning_rate= in place of lr=.",
        ("lr. is deprecated(?:,| in keras optimizer,) please use",),
    ),
    Cause(
        "learning-rate-ignored",
        "Keras 3 optimizers do not take lr=",
        "Write learning_rate= in place of lr=.",
        ("argument\\(s\\) not recognized: \\{'lr'",),
    ),
    Cause(
        "keras-version-mismatch",
        "Keras 2 code on Keras 3: a TensorFlow op is applied straight to a layer's output",
        f"Wrap the op in a layer: Lambda(lambda x: tf.nn.depth_to_space(x, 2))(x). {LEGACY_KERAS}",
        ("kerastensor cannot be used as input to a tensorflow function", "a kerastensor is symbolic"),
    ),
    Cause(
        "keras-version-mismatch",
        "Keras 2 code on Keras 3, which wants other file names for saved models",
        f"Name weights files NAME.weights.h5 and whole models NAME.keras. {LEGACY_KERAS}",
        (
            "must end in .?\\.(?:weights\\.h5|keras)",
            "invalid filepath extension for saving",
            "keras 3 only supports v3",
            "save format. argument is deprecated in keras 3\\. please",
        ),
    ),
    Cause(
        "keras-version-mismatch",
        "Keras 2 code on Keras 3 (TensorFlow 2.16 and later)",
        f"Use the Keras 3 form of that call. {LEGACY_KERAS}",
        (
            "is not supported in keras 3",
            "'nonetype' object has no attribute 'update state'",
            "module 'keras\\.(?:api\\.| tf keras\\.|src\\.)?[\\w. ]{0,40}' has no attribute '",
            "trainer\\.(?:fit|predict|evaluate|compile)\\(\\) got an unexpected keyword argument",
            "currently installed version of keras is keras 3",
            "unrecognized keyword arguments passed to",
            "object has no attribute 'reset states'",
            "'adam' object has no attribute '(?:lr|minimize| decayed lr|get updates)'",
            "only input tensors may be passed as positional arguments",
            "no module named '(?:tensorflow\\.)?keras\\.(?:src\\.)?engine",
            "no module named 'tf keras'",
            "could not locate function 'm[sa]e'",
            "could not deserialize 'keras\\.metrics\\.",
        ),
    ),
    Cause(
        "keras-version-mismatch",
        "A model saved by Keras 3 is loaded with Keras 2",
        "Load it with TensorFlow 2.16 or later, or build the model in code and load only its weights.",
        ("unrecognized keyword arguments: \\['batch shape'", "no module named 'keras\\.src\\.models\\.functional"),
    ),
    Cause(
        "removed-api",
        "SciPy 1.2 and 1.3 removed the image functions that this script uses",
        "Use imageio.imread and imwrite, and Pillow's Image.resize. Or install scipy==1.1.0 with Pillow, which needs "
        "Python 3.7 or older.",
        (
            "scipy\\.misc' has no attribute",
            "'module' object has no attribute '(?:im(?:read|resize|save)|toimage)'",
            "cannot import name '?(?:imread|imresize|imsave|toimage|bytescale)",
        ),
    ),
    Cause(
        "removed-api",
        "TensorLayer's npz format needs ragged arrays, which NumPy 1.24 removed",
        "Save and load with format='npz_dict', or with an .h5 file.",
        ("setting an array element with a sequence",),
        after=("save npz",),
    ),
    Cause(
        "removed-api",
        "This Keras cannot read weights with h5py 3; the file is fine",
        "pip install 'h5py<3', or move to TensorFlow 2.5 or later.",
        ("'str' object has no attribute 'decode'",),
        after=("hdf5", "h5", "saving\\.py", "load weights", "load model", "keras version"),
    ),
    Cause(
        "removed-api",
        "Code expects bytes where it now gets text, most often an old Keras reading weights with h5py 3",
        "If weights were being loaded: pip install 'h5py<3'. Otherwise remove the .decode() call.",
        ("'str' object has no attribute 'decode'",),
    ),
    Cause(
        "removed-api",
        "This TensorLayer has renamed a model's `weights`",
        "Write trainable_weights (or all_weights) in place of weights.",
        ("'model' object has no attribute 'weights'",),
    ),
    Cause(
        "removed-api",
        "This TensorLayerX does not have the back end that the script asks for",
        "Set TL_BACKEND=tensorflow before tensorlayerx is imported, or upgrade tensorlayerx.",
        ("this backend is not supported",),
    ),
    Cause(
        "removed-api",
        "A TensorFlow 1 script on TensorFlow 2",
        "Use `import tensorflow.compat.v1 as tf` and call tf.disable_v2_behavior(). tf.contrib is gone even there: "
        "it needs TensorFlow 1.15, on Python 3.7.",
        (
            "module 'tensorflow[\\w. ]{0,40}' has no attribute '(?:placeholder|contrib|(?:interactive)?session"
            "|configproto"
            "|gpuoptions|app|flags|logging|gfile|layers|log|variable scope|get |set random seed|reset default"
            "|global var"
            "|trainable var|random (?:normal|uniform|crop)|truncated normal|\\w+optimizer|saver|resize |depth to space"
            "|read file|to float|py func|filewriter|graphkeys|graphdef|assign|div'|enable eager|auto reuse)",
            "no module named '?tensorflow\\.(?:contrib|examples)",
            "tf\\.placeholder\\(\\) is not compatible with eager",
        ),
    ),
    Cause(
        "removed-api",
        "NumPy removed an alias that this code uses",
        "Write float, int, bool or object in place of np.float and its kin, and np.inf for np.Inf. If the line is in "
        "a library, upgrade that library.",
        ("module 'numpy' has no attribute '", "was removed in the numpy \\d"),
    ),
    Cause(
        "removed-api",
        "The script was written for another version of a library",
        "Use the name that the installed version has, or install the version that the script's requirements give. "
        "Do not edit site-packages.",
        (
            "module '(?:tensorflow|tensorlayer|keras|pil\\.|skimage|scipy|collections|imageio)[\\w. ]{0,60}' "
            "has no attribute",
            "cannot import name '[\\w ]{1,60}' from '(?:tensorflow|tensorlayer|keras|skimage|scipy|collections)",
            "cannot import name '?compare (?:psnr|ssim)",
            "no module named '(?:tensorflow|keras|tensorlayer)\\.",
            "'module' object has no attribute",
            "object has no attribute '(?:fit|predict|evaluate) generator'",
            "decay is deprecated in the new keras optimizer",
            "layer\\w* (?:\\([\\w ., ]{0,60}\\) )?--> ",
            "tensorlayer does not support tensorflow version",
        ),
    ),
)

CAUSES = (*IMAGES, *WEIGHTS, *VERSIONS)


def named_causes(log: LogText) -> Iterator[Finding]:
    codes: set[str] = set()
    claimed: set[int] = set()
    for cause in CAUSES:
        hit = _find(log, cause)
        if hit is None:
            continue
        # A narrow entry and a wide one can match one message, which has one cause.
        line = log.text.rfind("\n", max(hit.start - 200, 0), hit.start) if "\n" in log.text else hit.start // 200
        if cause.code not in codes and line not in claimed:
            fix = cause.fix.format(*hit.groups)
            yield Finding(cause.code, cause.severity, cause.message, log.quote(hit), fix, where=user_frame(log, hit))
        codes.add(cause.code)
        claimed.add(line)


def _find(log: LogText, cause: Cause) -> Hit | None:
    if not cause.after:
        return log.find(*cause.phrases)
    hits = (hit for phrase in cause.phrases for hit in log.find_all(phrase))
    return next((hit for hit in hits if log.near(hit, *cause.after, before=CONTEXT, after=100)), None)
