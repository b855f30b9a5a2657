"""Sphinx settings. `make docs` builds the README and every page of docs/ into build/docs."""

import os
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent
README = DOCS.parent / "README.md"
LINK = re.compile(r"(!?\[([^\]]*)\])\((?!https?:|#)([^)#]+)(#[^)]*)?\)")

project = "Geo-DINO"
copyright = "The Geo-DINO developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
myst_heading_anchors = 4
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
default_role = "literal"  # docstrings quote names in single backticks
suppress_warnings = ["misc.highlighting_failure"]  # there is no lexer for CSV


def resolve_links(text: str, directory: Path) -> str:
    """Make the links of a page in `directory`, written for a source checkout, work in the site."""

    def resolve_link(match: re.Match[str]) -> str:
        target = (directory / match[3]).resolve()
        if target.is_dir():
            return match[2]
        path = "index.md" if target == README else Path(os.path.relpath(target, DOCS)).as_posix()
        return f"{match[1]}({path}{match[4] or ''})"

    return LINK.sub(resolve_link, text)


def prepare_page(app, name: str, source: list[str]) -> None:
    """Begin the index with the README, and order the navigation as the README links the pages."""
    source[0] = resolve_links(source[0], DOCS)
    if name == "index":
        readme = README.read_text(encoding="utf-8")
        # The last link to a page is the one in the README's table of contents.
        linked = dict.fromkeys(reversed(re.findall(r"\]\(docs/([\w-]+)\.md", readme)))
        entries = "\n".join(reversed(linked))
        toctree = f"```{{toctree}}\n:hidden:\n\n{entries}\n```"
        source[0] = f"{resolve_links(readme, README.parent)}\n{toctree}\n"


def setup(app) -> None:
    app.connect("source-read", prepare_page)
