"""Checking a super-resolution data set: layouts, files, pairs, the bicubic baseline, and repair."""
