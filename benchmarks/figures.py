"""docs/figures.md, which holds the last recorded output of each case, a section each."""

import inspect
import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

from sklearn_rbf._compute.threads import thread_count

PAGE = Path(__file__).parent.parent / "docs" / "figures.md"
_TOP = """# Figures

`python -m benchmarks --record SUITE.CASE` writes that case's section of this page.
[Benchmarks](benchmarks.md) describes `DATA`, the usual split and the peers.

"""


def record(name, case, options, output, page=PAGE):
    """Replace the case's section. A run with other options has a section of its own."""
    variant = f" --seed {options.seed}" if options.seed else ""
    variant += f" --rows {options.rows}" if options.rows else ""
    variant += f" --only {' '.join(options.only)}" if options.only else ""
    title = name + variant
    command = f"python -m benchmarks {'--data DATA ' if options.data else ''}{title}"
    method = inspect.getdoc(getattr(case, "func", case)) or ""
    parts = [f"## {title}", method, output.strip(), f"`{command}`", _machine()]

    text = page.read_text("utf-8") if page.exists() else ""
    _, *old = re.split(r"^(?=## )", text, flags=re.MULTILINE)
    sections = {section.partition("\n")[0]: section.strip() for section in old}
    sections[parts[0]] = "\n\n".join(filter(None, parts))
    body = "\n\n".join(sections[heading] for heading in sorted(sections))
    page.write_text(f"{_TOP}{body}\n", "utf-8")


def _machine():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    processor = named[1] if named else platform.processor()
    libraries = (f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn", "numba"))
    return (
        f"Measured on {processor} with {psutil.virtual_memory().total / 1e9:.0f} GB, on "
        f"{thread_count()} thread(s); Python {platform.python_version()}, {', '.join(libraries)}."
    )
