"""Exact and enclosed arithmetic on integers."""
