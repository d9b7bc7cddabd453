"""Readers for the files that a certificate consists of or pins."""
