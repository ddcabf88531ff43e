"""Code that runs inside the user's interpreter: Python 3.7 or newer, the standard library, and their TensorFlow."""
