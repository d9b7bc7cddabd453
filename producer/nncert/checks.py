"""What the public API takes from the checker."""

from nncheck.checking import check_certificate as check
from nncheck.errors import BadInput
from nncheck.showing import show_certificate as show
from nncheck.verdicts import Finding, Report

__all__ = ["BadInput", "Finding", "Report", "check", "show"]
