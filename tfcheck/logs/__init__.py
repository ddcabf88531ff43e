"""Reading what a training run printed into the facts that the rules judge."""
