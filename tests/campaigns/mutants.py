"""Mutation testing of the checker's arithmetic and claims. It runs on Linux.

    python tests/campaigns/mutants.py [--seconds S] [--state FILE] [SOURCE ...]

Each mutant is one small change, made in the memory of a forked process, which then runs the quick
tests that reach the changed statement until one fails or runs out of time. The exit status is 1 if
a mutant survives that `harmless.toml` does not explain. A second run goes on where the first
stopped, and tries a mutant again if its function or the test that killed it has changed.
"""

import argparse
import ast
import copy
import gc
import hashlib
import importlib
import os
import pickle
import resource
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

import coverage
import hypothesis
import pytest
import tomli
from _pytest.runner import runtestprotocol

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "checker" / "nncheck"
SOURCES = sorted([*PACKAGE.glob("arithmetic/*.py"), *PACKAGE.glob("claims/*.py")])
TESTS = sorted([*ROOT.glob("tests/checker/test_*.py"), *ROOT.glob("tests/claims/test_*.py")])
QUICK_SECONDS, HARMLESS_SECONDS, MEMORY, SMALL = 4, 1, 2**31, 64


def both_ways(*pairs):
    return dict(pairs) | {b: a for a, b in pairs}


OPERATORS = both_ways(
    (ast.Add, ast.Sub), (ast.Mult, ast.FloorDiv), (ast.LShift, ast.RShift), (ast.And, ast.Or)
) | {ast.Div: ast.Mult}
BOUNDARIES = both_ways((ast.Lt, ast.LtE), (ast.Gt, ast.GtE))
NEGATIONS = both_ways((ast.Lt, ast.GtE), (ast.Gt, ast.LtE), (ast.Eq, ast.NotEq))
NEGATIONS |= both_ways((ast.In, ast.NotIn), (ast.Is, ast.IsNot))
SIDES = both_ways(("above", "below"), ("round_up", "round_down"), ("lower", "upper"))
NAMES = both_ways(("min", "max"), ("any", "all")) | {"abs": "(lambda x: x)"}


def changed(node, **fields):
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def variants(node, parent, in_text):
    """In a formatted string, only the side of a printed bound is changed."""
    called = isinstance(parent, ast.Call) and parent.func is node
    match node:
        case ast.Name(id=name) if called and name in SIDES:
            yield changed(node, id=SIDES[name])
        case ast.Attribute(attr="lower" | "upper", ctx=ast.Load()) if not called:
            yield changed(node, attr=SIDES[node.attr])
        case _ if in_text:
            return
        case ast.Name(id=name) if name in NAMES:
            yield ast.parse(NAMES[name], mode="eval").body
        case ast.Compare(ops=ops):
            for k, op in enumerate(ops):
                for new in filter(None, (BOUNDARIES.get(type(op)), NEGATIONS[type(op)])):
                    yield changed(node, ops=[*ops[:k], new(), *ops[k + 1 :]])
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in OPERATORS:
            yield changed(node, op=OPERATORS[type(op)]())
        case ast.UnaryOp(op=ast.Not() | ast.USub()):
            yield node.operand
        case ast.Constant(value=bool(value)):
            if getattr(parent, "arg", None) != "strict":
                yield ast.Constant(not value)
        case ast.Constant(value=int(value)) if value <= SMALL:
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Raise() | ast.Expr(value=ast.Call()):
            yield ast.Pass()


def children(node):
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns", "decorator_list"):
            nodes = value if isinstance(value, list) else [value]
            yield from (child for child in nodes if isinstance(child, ast.AST))


def paths(path):
    yield path
    for child in children(path[-1]):
        yield from paths([*path, child])


def replaced(path, new):
    """A copy of the path's first node, with `new` in the place of its last."""
    for parent, old in zip(path[-2::-1], path[::-1], strict=False):
        for field, value in ast.iter_fields(parent):
            if value is old or (isinstance(value, list) and old in value):
                value = new if value is old else [new if v is old else v for v in value]
                new = changed(parent, **{field: value})
                break
    return new


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


class Mutant(NamedTuple):
    key: tuple[str, str, str, str]
    """The file, the function, and enough of the original and the mutated text to be unique."""
    version: str
    path: list[ast.AST]
    new: ast.AST
    lines: set[tuple[str, int]]

    def code(self):
        tree = ast.fix_missing_locations(replaced(self.path, self.new))
        return compile(tree, str(PACKAGE / self.key[0]), "exec", dont_inherit=True)


def mutants_of(source):
    file, seen, text = source.relative_to(PACKAGE).as_posix(), Counter(), cache(ast.unparse)
    for path in paths([ast.parse(source.read_text())]):
        in_text = any(isinstance(node, ast.JoinedStr) for node in path)
        for new in variants(path[-1], path[-2:][0], in_text):
            scopes = [n for n in path if isinstance(n, ast.FunctionDef | ast.ClassDef)]
            function, scope = ".".join(n.name for n in scopes), text([path[0], *scopes][-1])
            statement = max(k for k, node in enumerate(path) if isinstance(node, ast.stmt))
            top = statement + (hasattr(path[statement], "body") and path[statement] is not path[-1])
            for k in range(len(path) - 1, top - 1, -1):
                if len(text(path[k])) > 11 and scope.count(text(path[k])) == 1:
                    break
            key = file, function, text(path[k]), ast.unparse(replaced(path[k:], new))
            seen[key] += 1
            key = (*key[:3], key[3] + f"  # {seen[key]}" * (seen[key] > 1))
            span = path[top] if hasattr(path[top], "lineno") else path[statement]
            last = getattr(span, "end_lineno", span.lineno)
            lines = {(file, line) for line in range(span.lineno, last + 1)}
            yield Mutant(key, digest(scope), path, new, lines)


def forked(work):
    """Whether the work ended well in a child. If the child leads a group, that ends with it."""
    sys.stdout.flush()
    gc.freeze()
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)
    status = os.waitpid(child, 0)[1]
    with suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)
    return status == 0


def in_pytest(files, work):
    """Collect the files, and hand their tests to `work` in place of running them."""

    class Plugin:
        def pytest_sessionstart(self):
            phases = [hypothesis.Phase.explicit, hypothesis.Phase.generate]
            hypothesis.settings.register_profile("blunt", hypothesis.settings(), phases=phases)
            hypothesis.settings.load_profile("blunt")

        def pytest_runtestloop(self, session):
            if session.testsfailed:
                raise RuntimeError("the tests cannot be collected")
            work({item.nodeid: item for item in session.items})
            return True

    options = ["--assert=plain", "--capture=sys", "-p", "no:cacheprovider", "-qq", "--tb=no"]
    options += ["-o", "addopts=--import-mode=importlib", f"--basetemp={tempfile.gettempdir()}/t"]
    if pytest.main([*options, *map(str, files)], [Plugin()]):
        raise RuntimeError("pytest failed")


def passes(item):
    return all(report.passed for report in runtestprotocol(item, log=False))


def swap_code(mutant):
    """Give the mutated function its new code, wherever it was imported."""

    def nested(code):
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                yield from (inner, *nested(inner))

    outer = next(node for node in mutant.path if isinstance(node, ast.FunctionDef))
    place = str(PACKAGE / mutant.key[0]), outer.name, [*outer.decorator_list, outer][0].lineno
    (code,) = (c for c in nested(mutant.code()) if place_of(c) == place)
    functions()[place].__code__ = code


def place_of(code):
    return code.co_filename, code.co_name, code.co_firstlineno


@cache
def functions():
    return {place_of(f.__code__): f for f in gc.get_objects() if type(f) is FunctionType}


def import_mutated(mutant):
    source, plain = str(PACKAGE / mutant.key[0]), SourceFileLoader.get_code
    SourceFileLoader.get_code = lambda self, name: (
        mutant.code() if self.path == source else plain(self, name)
    )


class Campaign:
    """The state file is a log of (table, key, value), to which the children add."""

    def __init__(self, state, seconds):
        self.state, self.seconds, self.read = state, seconds, 0
        self.tables = defaultdict(dict)
        listing = tomli.loads(Path(__file__).with_name("harmless.toml").read_text())
        self.harmless = {tuple(m) for group in listing["harmless"] for m in group["mutants"]}
        self.sources = digest("".join(source.read_text() for source in SOURCES))
        self.versions = {str(f.relative_to(ROOT)): digest(f.read_text()) for f in TESTS}
        self.tests, self.at_import = {}, set()
        state.touch()
        self.load()

    def note(self, *record):
        with self.state.open("ab") as log:
            log.write(pickle.dumps(record))

    def load(self):
        with self.state.open("rb") as log, suppress(EOFError):
            log.seek(self.read)
            while True:
                table, key, value = pickle.load(log)
                self.tables[table][key], self.read = value, log.tell()
        for (stamp, _), good in self.tables["control"].items():
            if not good and stamp == self.stamp(stamp[0]):
                self.tests.pop(stamp[0], None)

    def survey(self):
        """Which lines each quick test reaches, and which run before any test does."""
        keys = {file: (file, version, self.sources) for file, version in self.versions.items()}
        files = [file for file, key in keys.items() if key not in self.tables["reach"]]
        if files and not forked(partial(self.measure, {file: keys[file] for file in files})):
            sys.exit("the tests do not run without a mutant")
        self.load()
        for key in keys.values():
            tests, at_import, modules = self.tables["reach"][key]
            self.tests |= tests
            self.at_import |= at_import
            for name in modules:
                with suppress(ImportError):
                    importlib.import_module(name)
        self.load()

    def measure(self, keys):
        tracer = coverage.Coverage(data_file=None, include=list(map(str, SOURCES)))

        def work(items):
            times, lines, tests = {}, defaultdict(set), defaultdict(dict)
            ours = [m for name, m in sys.modules.items() if name.startswith("nncheck")]
            caches = [v for m in ours for v in vars(m).values() if hasattr(v, "cache_clear")]
            signal.signal(signal.SIGPROF, lambda *_: pytest.skip("it is not quick"))
            for name, item in items.items():
                for cached in caches:
                    cached.cache_clear()
                tracer.switch_context(name)
                start = time.process_time()
                signal.setitimer(signal.ITIMER_PROF, QUICK_SECONDS)
                if passes(item):
                    times[name] = time.process_time() - start
                else:
                    print("left out, as it is slow or does not pass:", name)
                signal.setitimer(signal.ITIMER_PROF, 0)
            tracer.stop()
            for source in SOURCES:
                for line, names in tracer.get_data().contexts_by_lineno(str(source)).items():
                    for name in names:
                        lines[name].add((source.relative_to(PACKAGE).as_posix(), line))
            for name, seconds in times.items():
                tests[name.split("::")[0]][name] = seconds, lines[name]
            origins = {n: str(vars(m).get("__file__")) for n, m in list(sys.modules.items()) if m}
            modules = [n for n, origin in origins.items() if origin.startswith(sys.prefix)]
            for file, key in keys.items():
                self.note("reach", key, (tests[file], lines[""], modules))

        tracer.set_option("run:disable_warnings", ["no-data-collected"])
        tracer.start()
        in_pytest(keys, work)

    def stamp(self, test):
        return test, self.versions.get(test.split("::")[0])

    def result(self, mutant):
        """The test that killed it, if that has not changed, and the tests that it passed."""
        killer, passed = self.tables["result"].get((mutant.key, mutant.version), (None, set()))
        valid = killer and killer[0] in self.tests and self.stamp(killer[0]) == killer
        return killer[0] if valid else None, passed

    def plan(self, mutant):
        """Quick and narrow tests come first, and those that killed the mutant's neighbours."""
        killed, passed = self.result(mutant)
        if killed:
            return []
        credit, turns, cost = Counter(), Counter(), {}
        for (key, _), (killer, _) in self.tables["result"].items():
            if killer and key[0] == mutant.key[0]:
                credit[killer[0]] += (
                    1000 if key == mutant.key else 10 * (key[1] == mutant.key[1]) + 1
                )
        lines = mutant.lines
        if lines & self.at_import:
            lines = {line for _, own in self.tests.values() for line in own} - self.at_import
            lines = {line for line in lines if line[0] == mutant.key[0]} | mutant.lines
        for test, (seconds, own) in self.tests.items():
            if not lines.isdisjoint(own):
                turns[family := test.split("[")[0]] += 1
                cost[test] = (seconds + 0.01) * turns[family] * len(own) / (1 + credit[test])
        left, chosen = HARMLESS_SECONDS if mutant.key in self.harmless else self.seconds, []
        for test in sorted(cost, key=cost.get):
            if left > 0:
                chosen.append(test)
                left -= self.tests[test][0]
        return [test for test in chosen if self.stamp(test) not in passed]

    def attempt(self, mutant, tests, items=None):
        """Each test is noted as the killer before it runs, since the child may not outlive it."""
        key, passed = (mutant.key, mutant.version), self.result(mutant)[1]

        def run(items):
            for test in tests:
                self.note("result", key, (self.stamp(test), set()))
                signal.setitimer(signal.ITIMER_PROF, 2 + 3 * self.tests[test][0])
                if not passes(items[test]):
                    os._exit(1)
            self.note("result", key, (None, passed | set(map(self.stamp, tests))))

        def child():
            os.setpgid(0, 0)
            size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + MEMORY,) * 2)
            if items:
                swap_code(mutant)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(1, 2)
            signal.alarm(60 + 10 * int(self.seconds))
            if items:
                return run(items)
            import_mutated(mutant)
            self.note("result", key, (self.stamp(tests[0]), set()))
            signal.setitimer(signal.ITIMER_PROF, 20)
            return in_pytest(dict.fromkeys(test.split("::")[0] for test in tests), run)

        forked(child)
        self.load()

    def run(self, mutants, items=None):
        """With `items`, the checker is imported already. Without, each child imports it anew."""
        if items:
            functions()
        for mutant in mutants:
            while True:
                if tests := self.plan(mutant):
                    self.attempt(mutant, tests, items)
                killer = self.result(mutant)[0]
                if not killer or self.passes_alone(killer, mutant, items):
                    break

    def passes_alone(self, test, mutant, items):
        """The control, in which nothing is changed. A test that fails it kills nothing."""
        key = self.stamp(test), bool(items)
        if key not in self.tables["control"]:
            control = mutant._replace(version="control", new=mutant.path[-1])
            self.attempt(control, [test], items)
            self.note("control", key, not self.result(control)[0])
            if self.result(control)[0]:
                print("left out, as it does not pass alone:", test)
            self.load()
        return self.tables["control"][key]

    def report(self, mutants, files):
        counts = Counter()
        for mutant in mutants:
            killed, listed = self.result(mutant)[0], mutant.key in self.harmless
            counts["killed" if killed else "harmless" if listed else "unexplained"] += 1
            if bool(killed) == listed:
                print("listed, but killed:" if killed else "survived:", list(mutant.key))
        for key in sorted(self.harmless - {mutant.key for mutant in mutants}):
            if key[0] in files:
                print("listed, but gone:", list(key))
        words = ", ".join(f"{counts[k]} {k}" for k in ("killed", "harmless", "unexplained"))
        print(f"{len(mutants)} mutants: {words}; {sum(os.times()[:4]):.0f} CPU seconds")
        return counts["unexplained"] > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sources", nargs="*", type=Path, default=SOURCES, metavar="SOURCE")
    parser.add_argument("--seconds", type=float, default=60, help="of tests for each mutant")
    parser.add_argument("--state", type=Path, default=ROOT / "build" / "mutants.log")
    options = parser.parse_args()
    sources, state = [source.resolve() for source in options.sources], options.state.resolve()
    if not set(sources) <= set(SOURCES):
        parser.error("a source must be a file of the checker's arithmetic or claims")
    os.chdir(ROOT)
    sys.path[:0] = [str(ROOT / "checker"), str(ROOT / "producer")]
    sys.stdout.reconfigure(line_buffering=True)
    os.environ.update(OMP_NUM_THREADS="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    state.parent.mkdir(exist_ok=True)
    importlib.import_module("torch")
    mutants = [mutant for source in sources for mutant in mutants_of(source)]
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        campaign = Campaign(state, options.seconds)
        campaign.survey()
        early = [m for m in mutants if m.lines & campaign.at_import]
        late = [m for m in mutants if not m.lines & campaign.at_import]
        count = None
        while count != len(campaign.tests):  # a test that is left out takes its kills with it
            count = len(campaign.tests)
            campaign.run(early)
            if not forked(lambda: in_pytest(TESTS, partial(campaign.run, late))):
                sys.exit("the campaign broke off")
            campaign.load()
    return campaign.report(mutants, {s.relative_to(PACKAGE).as_posix() for s in sources})


if __name__ == "__main__":
    sys.exit(main())
