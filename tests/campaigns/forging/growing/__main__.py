import os
import tempfile

from campaigns.forging.cases import store
from campaigns.forging.growing import models, networks, programs


def main():
    seeds = {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, case in (*models.seeds(), *programs.seeds(), *networks.seeds()):
            report = case.check()
            if report.claims[-1].verdict != name.split("/")[1]:
                raise SystemExit(f"{name} is {report.verdict}")
            seeds[name] = case
    store(seeds)


if __name__ == "__main__":
    main()
