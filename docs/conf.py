"""Build the site with `sphinx-build -W docs docs/_build`. It runs every example."""

from sphinx.util.logging import get_node_location

import sklearn_rbf

project = "sklearn_rbf"
release = sklearn_rbf.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "examples"]
templates_path = ["_templates"]
default_role = "literal"

myst_heading_anchors = 3
autodoc_typehints = "none"
napoleon_google_docstring = False
# The usual style drops the last underscore of a fitted attribute's name.
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "notebook_extensions": set(),
    "write_computation_times": False,
}

html_theme = "furo"
html_title = project


def unlink_foreign_labels(app, env, node, text):
    """Inherited docstrings point into scikit-learn's manual, which an offline build cannot see."""
    return text if "docstring of sklearn." in (get_node_location(node) or "") else None


def setup(app):
    app.connect("missing-reference", unlink_foreign_labels)
