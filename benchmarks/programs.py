"""Pairs of programs through `nncert equate`, the checker and, if it is installed, Lean."""

import shutil
import tempfile
from pathlib import Path

from measure import ROOT, check, header, nncert, row

EXAMPLES = {
    "Dyck": ("dyck/spec", "dyck/circuit"),
    "Dyck by counting only": ("dyck/spec", "dyck/count_only"),
    **{
        name: (f"programs/{name}_spec", f"programs/{name}_automaton")
        for name in ("nesting", "parity", "quote")
    },
}
# An alphabet, and for each program its start, its step and its result.
PAIRS = {
    "binary number mod 3": ("01", "n = 0|n = 2 * n + t|n % 3", "r = 0|r = (2 * r + t) % 3|r"),
    "sum mod 113": (
        "range(113)",
        "s = 0|s += t|s % 113",
        "r = 0|r += t; if r >= 113: r -= 113|r",
    ),
    "halved count": (
        "01",
        "n = 0|n += t|n // 2",
        "h = 0; c = 0|h += (c + t) // 2; c = (c + t) % 2|h",
    ),
    "majority": (
        "01",
        "a = 0; b = 0|a += t; b += 1 - t|1 if a > b else 0",
        "s = 0; n = 0|s += t; n += 1|1 if 2 * s > n else 0",
    ),
    "run of five": (
        "01",
        "r = 0; m = 0|r = r + 1 if t == 1 else 0; m = max(m, r)|1 if m >= 5 else 0",
        "s = 0|if s < 5: s = s + 1 if t == 1 else 0|1 if s == 5 else 0",
    ),
    "best segment": (
        "012",
        "h = 0; b = 0|h = max(h + t - 1, 0); b = max(b, h)|b",
        "s = 0; l = 0; b = 0|s += t - 1; l = min(l, s); b = max(b, s - l)|b",
    ),
    "unmatched closers": (
        "()",
        "d = 0; l = 0|d += 1 - 2 * t; l = min(l, d)|-l",
        "o = 0; c = 0|c += 1 if t == 1 and o == 0 else 0; o = max(o + 1 - 2 * t, 0)|c",
    ),
    "saturating count": ("01", "n = 0|n += t|min(n, 1000)", "n = 0|n = min(n + t, 1000)|n"),
    "clock": (
        "01",
        "n = 0|n += t|n // 60 % 24",
        "m = 0; h = 0|m += t; h = (h + m // 60) % 24; m = m % 60|h",
    ),
    "differ at 300 tokens": ("01", "n = 0|n += t|n", "n = 0|n = (n + t) % 300|n"),
    "sorted": (
        "range(10)",
        "p = 0; k = 1|k = k if t >= p else 0; p = t|k",
        "m = 0; bad = 0|bad += 1 if t < m else 0; m = max(m, t)|1 if bad == 0 else 0",
    ),
}


def program(alphabet: str, parts: str) -> str:
    start, step, result = parts.split("|")
    lines = [
        f"alphabet = {alphabet if 'range' in alphabet else repr(alphabet)}",
        *start.split("; "),
    ]
    lines += ["for t in tokens:", *(f"    {line}" for line in step.split("; ")), f"return {result}"]
    return "\n".join(lines)


def report(name: str, files: list[Path], folder: Path) -> None:
    run = nncert("equate", *files, "-o", cert := folder / "cert.json", "--json")
    (claim,), lean = run.report()["claims"], ""
    if shutil.which("lake") and claim["verdict"] != "undecided":
        built = nncert("lean", cert, "-o", folder / "lean", "--timeout", "120")
        lean = f"{built.seconds:.1f}" if "Lean proved" in built.output else "not accepted"
    row(name, claim["verdict"], claim.get("leaves", ""), run.seconds, check(cert).seconds, lean)


def main() -> None:
    header("Pair", "Verdict", "Leaves", "Equate s", "Check s", "Lean s")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, stems in EXAMPLES.items():
            report(name, [ROOT / "examples" / f"{stem}.prog" for stem in stems], folder)
        for name, (alphabet, *pair) in PAIRS.items():
            for side, parts in zip("ab", pair, strict=True):
                (folder / f"{side}.prog").write_text(program(alphabet, parts))
            report(name, [folder / "a.prog", folder / "b.prog"], folder)


if __name__ == "__main__":
    main()
