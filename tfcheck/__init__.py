"""Finds why SRGAN-style TensorFlow training fails, and carries it through out-of-memory errors.

The agent imports this package inside the user's interpreter, so this file imports nothing and suits Python 3.7.
"""

__version__ = "0.1.0"
