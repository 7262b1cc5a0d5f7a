"""MkDocs hooks that give the site the layout of the repository.

MkDocs normally puts docs/ at the root of the site, and sees nothing outside it. Here docs/ stays a
folder, with README.md and the other top-level pages beside it. So the same relative links work in
the site and on GitHub. A link to a source file leads to a page that shows the file.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[1]
# A relative link to anything but a page or a picture.
SOURCE_LINK = re.compile(r"\]\(([\w./-]+)(?<!\.md)(?<!\.png)\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Return the theme's files, the manual, and a page for each source file that it links to."""
    theme = [file for file in files if file.src_dir != config.docs_dir]
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    assets = [path for path in ROOT.glob("docs/**/*") if path.suffix in (".png", ".js", ".css")]
    manual = [
        File(_uri(path), str(ROOT), config.site_dir, config.use_directory_urls)
        for path in pages + assets
    ]
    sources = {
        (page.parent / link).resolve()
        for page in pages
        for link in SOURCE_LINK.findall(page.read_text("utf-8"))
    }
    listings = [_listing(path, config) for path in sorted(sources) if path.is_file()]
    return Files(theme + manual + listings)


def on_page_markdown(markdown: str, **_: object) -> str:
    """Point each link to a source file at the page that shows it."""
    return SOURCE_LINK.sub(r"](\1.md)", markdown)


def _uri(path: Path) -> str:
    return path.relative_to(ROOT).as_posix()


def _listing(path: Path, config: MkDocsConfig) -> File:
    language = path.suffix.removeprefix(".") or "text"
    content = (
        "---\nsearch:\n  exclude: true\n---\n"
        f"# `{_uri(path)}`\n\n````{language}\n{path.read_text('utf-8')}````\n"
    )
    return File.generated(
        config, f"{_uri(path)}.md", content=content, inclusion=InclusionLevel.NOT_IN_NAV
    )
