"""The campaign's command line. It exits 1 if any mutant shows a fault."""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

from campaigns.forging.mutations import mutant
from campaigns.forging.running import DECIDED, Campaign
from nncheck.printing import theorem

_COLUMNS = ("proved", "refuted", "by samples", "unsure", "refused", "false", "contrary")
_KEY = """Claims, by the kind of their seed. Of those proved or refuted, the oracle could confirm
some only `by samples`, and was `unsure` of some. `refused` ones were rejected or undecided. Of
these, `false` counts false statements, and `contrary` those where the seed's verdict is wrong."""


def _table(campaign):
    rows = defaultdict(Counter)
    for (name, verdict, truth, certain), count in campaign.claims.items():
        kind, aim, _ = name.split("/")
        columns = [verdict, *["unsure" if truth is None else "by samples"] * (not certain)]
        if verdict not in DECIDED:
            contrary = truth is (not DECIDED[aim])
            columns = ["refused", *["false"] * (truth is False), *["contrary"] * contrary]
        for row in (kind, "~"):
            rows[row].update(dict.fromkeys(columns, count))
    yield " " * 26 + "".join(column.rjust(11) for column in _COLUMNS)
    for kind, counts in sorted(rows.items()):
        yield kind.replace("~", "all").ljust(26) + "".join(f"{counts[c]:11}" for c in _COLUMNS)


def _listed(counts):
    return ", ".join(f"{name} {round(count)}" for name, count in counts.most_common())


def main():
    parser = argparse.ArgumentParser(prog="campaigns.forging", description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="of different mutants")
    parser.add_argument("--campaign", type=int, default=0, help="another gives other mutants")
    parser.add_argument("--seeds", default="", help="only those whose names start so")
    parser.add_argument("--show", type=int, metavar="NUMBER", help="print one mutant's report")
    parser.add_argument("--write", type=Path, metavar="DIR", help="with --show, keep its files")
    options = parser.parse_args()
    campaign = Campaign(options.campaign)
    if options.show is not None:
        name, changes, case = mutant(options.show, options.campaign, options.seeds)
        if options.write:
            options.write.mkdir(parents=True, exist_ok=True)
            case.write(options.write)
        faults = campaign.examine(name, case)
        print(f"{name}: {', '.join(changes)}", theorem(case.check()), *faults, sep="\n")
        return bool(faults)
    faults = 0
    for number, fault in campaign.faults(options.count, options.seeds):
        print(f"mutant {number}: {fault}", flush=True)
        faults += 1
    print(_KEY, *_table(campaign), sep="\n")
    print(f"verdicts on certificates: {_listed(campaign.verdicts)}")
    print(f"mutations: {_listed(campaign.changes)}")
    print(f"different statements judged: {len(campaign.statements)}")
    print(f"claims with a margin or radius judged: {campaign.figures}")
    print(f"CPU seconds: {_listed(campaign.seconds)}; slowest check {campaign.slowest:.2f}")
    print(f"faults: {faults}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
