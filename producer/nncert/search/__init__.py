"""Searches for proofs and counterexamples. Nothing found here is trusted."""
