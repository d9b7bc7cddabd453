"""Queries for other solvers, and their answers. None of this is evidence."""
