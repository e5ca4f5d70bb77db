import ast
from collections import Counter
from pathlib import Path

import sklearn_rbf


def test_no_two_files_or_classes_share_a_name():
    files = list(Path(sklearn_rbf.__file__).parent.rglob("*.py"))
    nodes = [node for file in files for node in ast.parse(file.read_text()).body]
    classes = [node.name for node in nodes if isinstance(node, ast.ClassDef)]
    names = Counter(name.strip("_") for name in [*classes, *(file.stem for file in files)])
    assert [name for name, count in names.items() if count > 1] == ["init"]
