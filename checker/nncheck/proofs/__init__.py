"""The proof rule for continuous regions."""
