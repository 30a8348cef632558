"""The models that read features: how one is added, and bound to its training set."""
