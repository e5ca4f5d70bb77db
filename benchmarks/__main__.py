"""Run benchmarks: `python -m benchmarks [--record] [--data FOLDER] [SUITE[.CASE] ...]`.

A suite is a module here with a dict `CASES` of functions. Each takes the parsed options, prints
Markdown without headings, and says in its docstring how it measures.
"""

import argparse
import io
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

from benchmarks.figures import record


class Echo(io.StringIO):
    """Keeps what is printed, and shows it at once."""

    def __init__(self, screen):
        super().__init__()
        self._screen = screen

    def write(self, text):
        print(text, end="", file=self._screen, flush=True)
        return super().write(text)


def main():
    files = sorted(Path(__file__).parent.glob("*.py"))
    suites = [file.stem for file in files if "\nCASES = " in file.read_text("utf-8")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="SUITE[.CASE]", help=", ".join(suites))
    parser.add_argument("--data", help="folder of real data sets; scikit-learn's by default")
    parser.add_argument("--only", nargs="+", metavar="SET", help="use these data sets alone")
    parser.add_argument("--seed", type=int, default=0, help="seed of the split")
    parser.add_argument("--rows", type=int, help="use at most this many rows of each table")
    parser.add_argument("--record", action="store_true", help="write to docs/figures.md too")
    options = parser.parse_args()
    for name in options.names or suites:
        suite, _, wanted = name.partition(".")
        if suite not in suites:
            parser.error(f"{suite!r} is not one of the suites: {', '.join(suites)}")
        cases = import_module(f"benchmarks.{suite}").CASES
        if wanted and wanted not in cases:
            parser.error(f"{wanted!r} is not one of {suite}'s cases: {', '.join(cases)}")
        for case in [wanted] if wanted else cases:
            print(f"### {suite}.{case}\n", flush=True)
            with redirect_stdout(Echo(sys.stdout)) as output:
                cases[case](options)
            if options.record:
                record(f"{suite}.{case}", cases[case], options, output.getvalue())


if __name__ == "__main__":
    main()
