"""Run benchmarks: `python -m benchmarks [--data FOLDER] [--only SET ...] [SUITE[.CASE] ...]`.

A suite is a module here with a dict `CASES` of functions, each taking the parsed options.
"""

import argparse
import pkgutil
from importlib import import_module
from pathlib import Path


def main():
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    suites = [
        module.name
        for module in modules
        if module.name not in ("__main__", "common", "peers", "rivals")
    ]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="SUITE[.CASE]", help=", ".join(suites))
    parser.add_argument("--data", help="folder of real data sets; scikit-learn's by default")
    parser.add_argument("--only", nargs="+", metavar="SET", help="use these data sets alone")
    parser.add_argument("--seed", type=int, default=0, help="seed of the split")
    options = parser.parse_args()
    for name in options.names or suites:
        suite, _, wanted = name.partition(".")
        cases = import_module(f"benchmarks.{suite}").CASES
        for case in [wanted] if wanted else cases:
            print(f"### {suite}.{case}\n", flush=True)
            cases[case](options)


if __name__ == "__main__":
    main()
