"""MkDocs hooks that bring in what the manual links to outside `docs/`.

Links are written for the repository. On the site, `docs/` and the repository's root are one folder.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
OUTSIDE = ("README.md", "LICENSE", "CITATION.cff", "baselines/**/*", "rankgym/envs/single.py")
LINK = re.compile(r"(?<=\]\()(?!https:)[^)#]+")


def site_path(path: Path) -> str:
    name = path.resolve().relative_to(ROOT).as_posix().removeprefix("docs/")
    return "index.md" if name == "README.md" else name


def on_files(files, config):
    for path in (path for pattern in OUTSIDE for path in ROOT.glob(pattern)):
        is_side_page = path.suffix == ".md" and path.name != "README.md"
        if path.is_file():
            file = File.generated(config, site_path(path), abs_src_path=str(path))
            file.inclusion = InclusionLevel.NOT_IN_NAV if is_side_page else file.inclusion
            files.append(file)
    return files


def on_page_markdown(markdown, page, config, files):
    source, folder = Path(page.file.abs_src_path).parent, posixpath.dirname(page.file.src_uri)
    return LINK.sub(
        lambda link: posixpath.relpath(site_path(source / link[0]), folder or "."), markdown
    )
