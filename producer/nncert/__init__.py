"""Proof-carrying certificates for neural networks. Each command is one of these functions."""

from nncert.demonstration import demo
from nncert.images import Robustness, robust
from nncert.modelling import extract, import_model, load_module, probe, train
from nncert.proving import Proof, prove
from nncert.verifying import Answer, verify
from nncheck.checking import check_certificate as check
from nncheck.errors import BadInput
from nncheck.verdicts import Finding, Report

__all__ = [
    "Answer",
    "BadInput",
    "Finding",
    "Proof",
    "Report",
    "Robustness",
    "check",
    "demo",
    "extract",
    "import_model",
    "load_module",
    "probe",
    "prove",
    "robust",
    "train",
    "verify",
]
