"""The point-cloud model: a locally trained encoder, a classifier on its features, and their file."""
