"""Names and calls that a library has dropped since the script was written."""

from tfcheck.logs.causes.cause import Cause

OTHER_VERSION = (
    "removed-api",
    "The script was written for another version of a library",
    "Use the name that the installed version has, or install the version that the script's requirements give. "
    "Do not edit site-packages.",
)

CAUSES = (
    Cause(
        "removed-api",
        "SciPy 1.2 and 1.3 removed the image functions that this script uses",
        "Use imageio.imread and imwrite, and Pillow's Image.resize. Or install scipy==1.1.0 with Pillow, which needs "
        "Python 3.7 or older.",
        (
            r"scipy\.misc' has no attribute",
            "'module' object has no attribute '(?:im(?:read|resize|save)|toimage)'",
            "cannot import name '?(?:imread|imresize|imsave|toimage|bytescale)",
        ),
    ),
    Cause(
        "removed-api",
        "TensorLayer's npz format needs ragged arrays, which NumPy 1.24 removed",
        "Save and load with format='npz_dict'.",
        ("setting an array element with a sequence",),
        after=("save npz",),
    ),
    Cause(
        "removed-api",
        "TensorLayer cannot read .h5 weights with h5py 3; the file is fine",
        "Save and load with format='npz_dict'. To read this file, use h5py<3, which has wheels up to Python 3.8.",
        ("'str' object has no attribute 'decode'",),
        after=(r"tensorlayer.files",),
    ),
    Cause(
        "removed-api",
        "This Keras cannot read weights with h5py 3; the file is fine",
        "pip install 'h5py<3', or move to TensorFlow 2.5 or later.",
        ("'str' object has no attribute 'decode'",),
        after=("hdf5", "h5", r"saving\.py", "load weights", "load model", "keras version"),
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
            r"module 'tensorflow[\w. ]{0,40}' has no attribute '(?:placeholder|contrib|(?:interactive)?session"
            "|configproto"
            "|gpuoptions|app|flags|logging|gfile|layers|log|variable scope|get |set random seed|reset default"
            "|global var"
            r"|trainable var|random (?:normal|uniform|crop)|truncated normal|\w+optimizer|saver|resize |depth to space"
            "|read file|to float|py func|filewriter|graphkeys|graphdef|assign|div'|enable eager|auto reuse)",
            r"no module named '?tensorflow\.(?:contrib|examples)",
            r"tf\.placeholder\(\) is not compatible with eager",
            "gradients is not supported when eager execution",
            "queues are not supported when eager execution",
            "should be a function when eager execution",
            "when eager execution is enabled, .var list. must",
            r"tensor\.(?:graph|op|name) is (?:meaningless|undefined) when eager",
            "is not available when using tensorflow 2",
        ),
    ),
    Cause(
        "removed-api",
        "A Python 2 script on Python 3",
        "Convert it with 2to3 or pyupgrade: range for xrange, pickle for cPickle, items() for iteritems().",
        (
            "name '(?:xrange|unicode|basestring|raw input)' is not defined",
            "no module named '?(?:cpickle|c?stringio|urllib2|urlparse|httplib|configparser|queue)\\b",
            "missing parentheses in call to 'print'",
            "object has no attribute '(?:iteritems|has key)'",
            "'(?:dict (?:keys|values|items)|map|zip|filter)' object (?:is not subscriptable|does not support indexing)",
            "'range' object does not support item assignment",
        ),
    ),
    Cause(
        "removed-api",
        "A pickle written by Python 2 is read on Python 3; the file is fine",
        "Open it with 'rb', and pass encoding='latin1' to np.load or pickle.load.",
        ("you may need to pass the encoding= option", "codec can't decode byte"),
        after=("unpickling", r"pickle\.load"),
    ),
    Cause(
        "removed-api",
        "This TensorFlow is older than NumPy 1.20, and cannot build shapes with it",
        "pip install 'numpy<1.20', or move to TensorFlow 2.6 or later.",
        (r"cannot convert a symbolic tensor \(\S+(?: \S+){0,6} slice(?: \d+)?:0\) to a numpy array",),
    ),
    Cause(
        "removed-api",
        "NumPy removed an alias that this code uses",
        "Write float, int, bool or object in place of np.float and its kin, and np.inf for np.Inf. If the line is in "
        "a library, upgrade that library.",
        ("module 'numpy' has no attribute '", r"was removed (?:in the|from the ndarray class in) numpy \d"),
    ),
    Cause(
        *OTHER_VERSION,
        (
            r"module '(?:tensorflow|tensorlayer|keras|pil\.|skimage|scipy|collections|imageio|cv2|h5py)[\w. ]{0,60}' "
            "has no attribute",
            r"cannot import name '[\w ]{1,60}' from "
            "'(?:tensorflow|tensorlayer|keras|skimage|scipy|collections|numpy|pil)",
            "cannot import name '?compare (?:psnr|ssim)",
            r"no module named '(?:tensorflow|keras|tensorlayer|skimage|scipy)\.",
            r"no module named contrib\b",
            "'module' object has no attribute",
            "object has no attribute '(?:fit|predict|evaluate) generator'",
            "decay is deprecated in the new keras optimizer",
            r"layer\w* (?:\([\w ., ]{0,60}\) )?--> ",
            "nonexistinglayererror: ",
            "input 'split dim' of 'split' op has type",
            "tensorlayer does not support tensorflow version",
            r"(?:keras|tensorlayerx?) requires tensorflow [\d.]+ or (?:higher|later)",
            "expected int32, got list containing tensors of type",
            "only call .{1,60} with named arguments",
            "object has no attribute '(?:predict classes|predict proba| make (?:predict|train|test) function)'",
            "module 'time' has no attribute 'clock'",
            r"load\(\) missing 1 required positional argument: 'loader'",
            r"bad marshal data \(unknown type code",
        ),
    ),
)
