"""A folder of its own, since Python puts a script's folder first on the path, where ours would shadow modules."""
