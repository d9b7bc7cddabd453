"""Domains, programs and linear constraints: the terms in which claims are stated."""
