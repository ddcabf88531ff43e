"""Showing a report: terminal, JSON and HTML."""
