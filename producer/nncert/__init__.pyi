from .batches.jobs import Job, image_jobs, instance_jobs, seed_jobs
from .batches.results import Result
from .batches.running import Batch, batch
from .boundaries import Boundary, boundary
from .bundles import bundle
from .checks import BadInput, Finding, Report, check, show
from .contracts import Condition, Contract, Term, all_of, any_of, argmax, maximum, minimum, total
from .demonstration import demo
from .distilling import Distilled, distill
from .distilling_checkpoints import Grafted, distill_checkpoint, scan
from .equating import Equated, chain, equate
from .exporting import export
from .images import Robustness, robust
from .language_models import perplexity, train_language_model
from .lean_projects import LeanProject, lean
from .modelling import extract, import_model, load_module, probe, train
from .networks import Layer
from .proving import Proof, prove
from .report.pages import write_report
from .verifying import Answer, verify

__all__ = [
    "Answer",
    "BadInput",
    "Batch",
    "Boundary",
    "Condition",
    "Contract",
    "Distilled",
    "Equated",
    "Finding",
    "Grafted",
    "Job",
    "Layer",
    "LeanProject",
    "Proof",
    "Report",
    "Result",
    "Robustness",
    "Term",
    "all_of",
    "any_of",
    "argmax",
    "batch",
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
    "image_jobs",
    "import_model",
    "instance_jobs",
    "lean",
    "load_module",
    "maximum",
    "minimum",
    "perplexity",
    "probe",
    "prove",
    "robust",
    "scan",
    "seed_jobs",
    "show",
    "total",
    "train",
    "train_language_model",
    "verify",
    "write_report",
]
