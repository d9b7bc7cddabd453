"""Torch models, importers, and the model folder."""
