"""What is known of a training run, and the rules that judge it, whether the facts came from a log or a live run."""
