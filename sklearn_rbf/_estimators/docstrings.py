"""numpydoc text that inherits the entries that it leaves out."""

import re
from inspect import cleandoc

_HEADING = re.compile(r"^(\w+)\n-+\n", re.MULTILINE)
# One or more names, perhaps a type, and the indented lines below.
_ENTRY = re.compile(r"^(\w+(?:, \w+)*).*(?:\n .*)*", re.MULTILINE)


def completed_doc(cls: type, sources: list[type]) -> str:
    """The class's docstring, with each parameter and attribute as its first source describes it."""
    summary, own = _sections(cls)
    merged: dict[str, dict[str, str]] = {"Parameters": {}, "Attributes": {}}
    for source in sources:
        for heading, entries in merged.items():
            for entry in _ENTRY.finditer(_sections(source)[1].get(heading, "")):
                for name in entry[1].split(", "):
                    # A parameter that the class has is there as its default.
                    if source is cls or heading == "Attributes" or hasattr(cls, name):
                        entries.setdefault(name, entry[0])
    for heading, entries in merged.items():
        own[heading] = "\n".join(dict.fromkeys(entries.values()))
    parts = (f"{name}\n{'-' * len(name)}\n{own[name].strip()}" for name in merged | own)
    return "\n\n".join([summary.strip(), *parts])


def _sections(cls: type) -> tuple[str, dict[str, str]]:
    summary, *rest = _HEADING.split(cleandoc(cls.__doc__ or ""))
    return summary, dict(zip(rest[::2], rest[1::2]))
