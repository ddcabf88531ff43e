"""The supervisor of `tfcheck run`: it starts the script under the agent, judges what it hears, and keeps the record."""
