"""Epoch and step arithmetic: planning it, checking what a script prints, and repairing it in source."""
