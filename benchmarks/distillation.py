"""`nncert distill` on five seeds of `small`, and on `anywhere`."""

import tempfile
from pathlib import Path

from measure import check, header, nncert, row


def main() -> None:
    header("Recipe", "Seed", "Verdict", "Healed", "Right when cut", "Distill s", "Check s")
    tables = []
    for recipe, seed in [*(("small", seed) for seed in range(5)), ("anywhere", 0)]:
        with tempfile.TemporaryDirectory() as folder:
            run = nncert("distill", recipe, "--seed", str(seed), "-o", folder)
            paths = sorted(Path(folder, "programs").glob("*_*.json"))
            checks = [check(path) for path in paths if "circuit" not in path.name]
        claims = [claim for done in checks for claim in done.report()["claims"]]
        proved = f"{sum(claim['verdict'] == 'proved' for claim in claims)} of {len(claims)} claims"
        cut = ", ".join(
            str(claim["right_when_cut"]) for claim in claims if "right_when_cut" in claim
        )
        verdict = run.output.split()[0].lower()
        row(recipe, seed, verdict, proved, cut, run.seconds, max(done.seconds for done in checks))
        if seed == 0:
            tables.append(run.output)
    print("", *tables, sep="\n")


if __name__ == "__main__":
    main()
