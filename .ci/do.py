"""Run a task in the project's own virtual environment, `.venv`, which is made on first use.

python .ci/do.py example | test | lint | docs | bench  [arguments for the task's last command]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

# Each task's extra, and its commands.
TASKS = {
    "example": (None, ["python docs/examples/quickstart.py"]),
    "test": ("test", ["python -m pytest -n auto --maxprocesses 4"]),
    "lint": ("lint", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "docs": ("docs", ["sphinx-build -W -q docs docs/_build"]),
    "bench": ("bench", ["python -m benchmarks"]),
}


def run(command, *arguments):
    program, *rest = command.split()
    if code := subprocess.call([PROGRAMS / program, *rest, *arguments], cwd=ROOT):
        sys.exit(code)


def main(task="", *arguments):
    if task not in TASKS:
        sys.exit(__doc__)
    extra, (*first, last) = TASKS[task]
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")  # as `python -m venv`
    print("Installing into .venv ...", flush=True)
    run("python -m pip install --quiet --editable", f".[{extra}]" if extra else ".")
    for command in first:
        run(command)
    run(last, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
