"""Check mutants, and hold each verdict against the oracle."""

import signal
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count

from campaigns.forging.cases import sha256
from campaigns.forging.mutations import mutant
from campaigns.forging.oracles import opinion
from campaigns.forging.oracles.terms import Unsure

HANG_SECONDS = 10
DECIDED = {"proved": True, "refuted": False}


class _Hang(BaseException):
    """Not an Exception, which the checker would turn into a verdict."""


@contextmanager
def _cpu_limit(seconds):
    def stop(*_):
        raise _Hang

    handler = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)


class Campaign:
    def __init__(self, number=0, hang_seconds=HANG_SECONDS):
        self._number, self._hang_seconds = number, hang_seconds
        self.verdicts, self.changes, self.seconds = Counter(), Counter(), Counter()
        self.claims = Counter()
        """By seed, verdict, the oracle's truth value or None, and whether that is certain."""
        self.figures, self.slowest = 0, 0.0
        self.statements, self._seen = set(), set()

    @contextmanager
    def _timed(self, part):
        start = time.process_time()
        yield
        self.seconds[part] += (spent := time.process_time() - start)
        self.slowest = max(self.slowest, spent * (part == "checker"))

    def faults(self, total, seeds=""):
        """In so many different mutants of the seeds whose names start so, each with its number."""
        for number in count():
            if len(self._seen) >= total:
                return
            with self._timed("mutations"):
                made = mutant(number, self._number, seeds)
            if made.changes and (digest := sha256(made.case.text())) not in self._seen:
                self._seen.add(digest)
                self.changes.update(made.changes)
                yield from ((number, fault) for fault in self.examine(made.seed, made.case))

    def examine(self, name, case):
        """The faults of one check."""
        try:
            with self._timed("checker"), _cpu_limit(self._hang_seconds):
                report = case.check()
        except _Hang:
            return ["a hang"]
        self.verdicts[report.verdict] += 1
        if "the check stopped on" in (report.message or ""):
            return [f"a traceback: {report.message}"]
        with self._timed("oracle"):
            faults = [self._judge(name, case, *entry) for entry in enumerate(report.claims)]
        if report.claims:
            self.statements.add(report.statement_sha256)
        return list(filter(None, faults))

    def _judge(self, name, case, index, finding):
        tables, accepted = case.body["evidence"], finding.verdict in DECIDED
        try:
            oracle = opinion(case, index)
            truth, certain = oracle.truth(tables if finding.kind == "chain" else tables[index])
            if finding.verdict == "refuted" and not oracle.refutes(tables[index]):
                return f"a false acceptance: the counterexample of claim {index + 1} can pass"
            wrong = oracle.overstated(finding.figures) if finding.figures else []
        except Unsure:
            self.claims[name, finding.verdict, None, False] += 1
            return None
        except Exception as problem:
            return f"the oracle cannot read claim {index + 1}: {problem!r}"
        self.claims[name, finding.verdict, truth, certain] += 1
        self.figures += bool(finding.figures.keys() & {"min_margin", "min_radius"})
        if accepted and truth != DECIDED[finding.verdict]:
            return f"a false acceptance: claim {index + 1} ({finding.kind}) is {finding.verdict}"
        if finding.verdict == "proved" and oracle.vacuous:
            return f"a false acceptance: claim {index + 1} ({finding.kind}) says nothing"
        return f"a false figure: {wrong[0]} of claim {index + 1}" if wrong else None
