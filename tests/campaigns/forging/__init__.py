"""Structured mutations of valid certificates, with every verdict judged by an oracle.

PYTHONPATH=tests python -m campaigns.forging --count 100000    the campaign
PYTHONPATH=tests python -m campaigns.forging --show NUMBER     one mutant, and its report
PYTHONPATH=tests python -m campaigns.forging.growing           make seeds.json anew
"""
