"""The command line of the checker."""

from __future__ import annotations

import argparse
import io
import json
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from nncheck import limits
from nncheck.checking import check_certificate
from nncheck.errors import printable
from nncheck.formats.files import SHA256
from nncheck.printing import summary, theorem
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
    add("--prompts", action="store_true", help="list the domain, as text if a vocabulary is pinned")
    add("--jobs", metavar="N", type=int, default=1, help=f"use N processes (1 to {limits.JOBS})")
    add(
        "--expect", metavar="VERDICT", choices=EXIT_STATUS, help="make this verdict the passing one"
    )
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


def _show_progress(done: int, total: int) -> None:
    text = f"checked {100 * done // total}%" if done < total else ""
    print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _run(options: argparse.Namespace) -> int:
    unexpected: list[Verdict] = []
    for path in options.certificates:
        report = check_certificate(
            path,
            files=options.files,
            jobs=options.jobs,
            prompts=options.prompts,
            expect_statements=options.expect_statement,
            expect_files=options.expect_file,
            progress=_show_progress if sys.stderr and sys.stderr.isatty() else None,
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
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except OSError as problem:
        print(f"ERROR  cannot print the result: {problem.strerror}", file=sys.stderr)
        return EXIT_STATUS["error"]
