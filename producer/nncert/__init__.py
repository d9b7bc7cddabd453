"""Proof-carrying certificates for neural networks. Each command is one of these functions."""

from nncert.boundaries import Boundary, boundary
from nncert.bundles import bundle
from nncert.contracts import (
    Condition,
    Contract,
    Term,
    all_of,
    any_of,
    argmax,
    maximum,
    minimum,
    total,
)
from nncert.demonstration import demo
from nncert.distilling import Distilled, distill
from nncert.distilling_checkpoints import Grafted, distill_checkpoint, scan
from nncert.equating import Equated, chain, equate
from nncert.exporting import export
from nncert.images import Robustness, robust
from nncert.language_models import perplexity, train_language_model
from nncert.lean_projects import LeanProject, lean
from nncert.modelling import extract, import_model, load_module, probe, train
from nncert.networks import Layer
from nncert.proving import Proof, prove
from nncert.verifying import Answer, verify
from nncheck.checking import check_certificate as check
from nncheck.errors import BadInput
from nncheck.showing import show_certificate as show
from nncheck.verdicts import Finding, Report

__all__ = [
    "Answer",
    "BadInput",
    "Boundary",
    "Condition",
    "Contract",
    "Distilled",
    "Equated",
    "Finding",
    "Grafted",
    "Layer",
    "LeanProject",
    "Proof",
    "Report",
    "Robustness",
    "Term",
    "all_of",
    "any_of",
    "argmax",
    "boundary",
    "bundle",
    "chain",
    "check",
    "demo",
    "distill",
    "distill_checkpoint",
    "equate",
    "export",
    "extract",
    "import_model",
    "lean",
    "load_module",
    "maximum",
    "minimum",
    "perplexity",
    "probe",
    "prove",
    "robust",
    "scan",
    "show",
    "total",
    "train",
    "train_language_model",
    "verify",
]
