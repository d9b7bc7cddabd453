"""The command line of the checker."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

from nncheck import limits
from nncheck.checking import check_certificate
from nncheck.errors import BadInput, lines_of, printable
from nncheck.formats.files import SHA256, read_file, real_path
from nncheck.printing import summary, theorem
from nncheck.showing import show_certificate
from nncheck.verdicts import EXIT_STATUS, Verdict, prevailing

_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_STATUS["error"], f"ERROR  {printable(message)} (see --help)\n")


def _sha256(text: str) -> str:
    if not SHA256.fullmatch(text.lower()):
        raise argparse.ArgumentTypeError("expected a SHA-256 of 64 hexadecimal digits")
    return text.lower()


def _file_hash(text: str) -> str:
    role, mark, digest = text.rpartition("=")
    return role + mark + _sha256(digest)


def _parser() -> _Parser:
    parser = _Parser(
        prog="nncheck",
        description="Check nncert certificates in exact arithmetic, and print their theorems.",
        epilog="Exit status: 0 proved, 1 rejected, 2 error, 3 refuted, 4 undecided.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("certificates", metavar="CERT", nargs="+")
    add("--json", action="store_true", help="print one JSON object a line")
    add("--quiet", action="store_true", help="print only the verdict of each certificate")
    add("--show", action="store_true", help="print the whole statement, check nothing, and exit 4")
    add("--prompts", action="store_true", help="list the domain, as text if a vocabulary is pinned")
    add("--jobs", metavar="N", type=int, default=1, help=f"use N processes (1 to {limits.JOBS})")
    verdicts = [verdict for verdict in EXIT_STATUS if verdict != "unchecked"]
    add("--expect", metavar="VERDICT", choices=verdicts, help="make this verdict the passing one")
    add("--expect-statements", metavar="FILE", help="take each CERT's hash from lines `HASH CERT`")
    repeatable: list[tuple[str, str, Callable[[str], str], str]] = [
        ("--files", "DIR", str, "also look for pinned files under DIR, by their hash"),
        ("--expect-statement", "HASH", _sha256, "reject a statement with any other SHA-256"),
        (
            "--expect-file",
            "[ROLE=]HASH",
            _file_hash,
            "reject a statement that does not pin this SHA-256",
        ),
    ]
    for option, metavar, kind, words in repeatable:
        add(option, metavar=metavar, type=kind, action="append", default=[], help=words)
    return parser


def _listed_statements(options: argparse.Namespace) -> dict[str, list[str]]:
    """The hashes to allow for each certificate. None that is listed may have gone missing."""
    name = options.expect_statements
    if name is None:
        return dict.fromkeys(options.certificates, options.expect_statement)
    if options.expect_statement:
        raise BadInput("give --expect-statement or --expect-statements, not both")
    text, listed = read_file(name, limits.JSON_BYTES).data.decode("utf-8-sig", "replace"), {}
    for number, line in enumerate(lines_of(text, name), 1):
        if words := line.strip().split(maxsplit=1):
            path = real_path(os.path.join(os.path.dirname(name), words[-1]))
            if len(words) != 2 or not SHA256.fullmatch(words[0]) or path in listed:
                raise BadInput(f"{name}, line {number}: expected a SHA-256 and a new certificate")
            if not os.path.exists(path):
                raise BadInput(f"{name}, line {number}: there is no file {words[1]}")
            listed[path] = [words[0]]
    for path in options.certificates:
        if real_path(path) not in listed:
            raise BadInput(f"{name}: it lists no statement for {path}")
    return {path: listed[real_path(path)] for path in options.certificates}


def _show_progress(done: int, total: int) -> None:
    text = f"checked {100 * done // total}%" if done < total else ""
    print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _run(options: argparse.Namespace) -> int:
    unexpected: list[Verdict] = []
    progress = _show_progress if sys.stderr and sys.stderr.isatty() else None
    check = partial(check_certificate, jobs=options.jobs, progress=progress)
    statements = _listed_statements(options)
    for path in options.certificates:
        report = (show_certificate if options.show else check)(
            path,
            files=options.files,
            prompts=options.prompts,
            expect_statements=statements[path],
            expect_files=options.expect_file,
        )
        if options.json:
            print(json.dumps(report.as_json()), flush=True)
        else:
            stream = sys.stderr if report.verdict == "error" else sys.stdout
            print(summary(report) if options.quiet else theorem(report), file=stream, flush=True)
        if report.verdict != (options.expect or "proved"):
            unexpected.append(report.verdict)
            if options.expect:
                text = f"{path}: expected {options.expect}, found {report.verdict}"
                print(printable(text), file=sys.stderr)
    if not unexpected:
        return 0
    return EXIT_STATUS[prevailing(unexpected)] or EXIT_STATUS["rejected"]


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_intermixed_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(options)
    except BadInput as problem:
        print(f"ERROR  {printable(str(problem))}", file=sys.stderr)
        return EXIT_STATUS["error"]
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except OSError as problem:
        print(f"ERROR  cannot print the result: {problem.strerror}", file=sys.stderr)
        sys.stdout = None  # or Python would fail on it again, and exit with a status of its own
        return EXIT_STATUS["error"]
