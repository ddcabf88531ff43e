"""Carrying a step through an out-of-memory error: catch it, undo it, and run it again in less memory."""
