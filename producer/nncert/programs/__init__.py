"""Equality of programs: their files, inputs that tell them apart, and invariants."""
