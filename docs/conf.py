"""For `make docs`, which builds the README and these pages as a site."""

import re

project = "pregel-dataflow"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "docs/**.rst"]
html_theme = "furo"
html_title = project
myst_heading_anchors = 4
default_role = "code"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"


def list_options(app, what, name, member, options, lines):
    """Docstrings are plain text, in which an option's lines begin with `name:`."""
    listed, within = [], False
    for line in lines:
        if option := re.match(r"([a-z_]+(?:, [a-z_]+)*): (.*)", line):
            listed += ["", f"- **{option[1]}**: {option[2]}"]
        else:
            listed.append("  " + line.strip() if within and line else line)
        within = bool(option or (within and line))
    lines[:] = listed


def setup(app):
    app.connect("autodoc-process-docstring", list_options)
