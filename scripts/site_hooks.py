"""MkDocs hooks that bring files from outside docs/ into the site.

Links are written for a repository host, and are pointed here at the site's copies. A link to a file
that has no copy is left to fail the strict build.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).parents[1]
PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
LISTINGS = {
    name: f"repository/{name}.md"
    for pattern in ("LICENSE", "NOTICE", "examples/*.*")
    for name in (path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern))
}
LANGUAGES = {".py": "python", ".yml": "yaml"}
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=[)#])")
PUBLIC_NAME = re.compile(r"(?:^def | as )([A-Za-z]\w*)", re.M)
STYLE = """
.wy-nav-content { max-width: 62em; }
.wy-table-responsive table td, .wy-table-responsive table th { white-space: normal; }
.rst-content code { color: inherit; }
.rst-content pre code { border: 0; padding: 0; }
.doc-contents:not(.first) { border-left: 3px solid #e1e4e5; padding-left: 1em; }
"""


def on_files(files: Files, config: MkDocsConfig) -> Files:
    contents = {page: _read(name) for name, page in PAGES.items()}
    for name, page in LISTINGS.items():
        language = LANGUAGES.get(Path(name).suffix, "text")
        contents[page] = f"# {name}\n\n````{language}\n{_read(name)}````\n"
    contents["site.css"] = STYLE + HtmlFormatter().get_style_defs(".highlight")
    for name, content in contents.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    if page.file.src_uri in LISTINGS.values():
        return markdown
    markdown = markdown.replace("::: olps_baselines.*", _baselines())
    folder = "" if page.file.src_uri in PAGES.values() else "docs"

    def in_site(link: re.Match[str]) -> str:
        name = posixpath.normpath(posixpath.join(folder, link[0]))
        return (PAGES | LISTINGS).get(name) or posixpath.relpath(name, "docs")

    return RELATIVE_LINK.sub(in_site, markdown)


def _baselines() -> str:
    """Return a reference entry for each name that the registry defines or exports."""
    names = PUBLIC_NAME.findall(_read("baselines/olps_baselines/__init__.py"))
    return "\n".join(f"::: olps_baselines.{name}" for name in names)


def _read(name: str) -> str:
    return (ROOT / name).read_text(encoding="utf-8")
