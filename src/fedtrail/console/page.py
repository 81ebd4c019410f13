"""The frame that every page shares, and the blocks that sections are made of.

Every function returns Markup and escapes each plain string that it is given. Escape characters
and direction marks are spelled out.
"""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from fedtrail.support.files import write_file
from fedtrail.support.text import printable

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FunctionLoader(lambda name: _asset(name)),
    autoescape=True,
    finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: object) -> Markup:
    """Fill one of the files in `templates` or, given as PACKAGE:FILE, another package's."""
    return Markup(_TEMPLATES.get_template(template).render(values))


def page(title: str, *sections: Markup, lead: str = "", private: bool, assets: str = "") -> str:
    """A whole page. `private` adds the notice that it draws its owner's tracks.

    `assets` names a stylesheet and a script in `templates` to add. No other script can run.
    """
    style = _asset("style.css") + (_asset(f"{assets}.css") if assets else "")
    script = _asset(f"{assets}.js") if assets else ""
    return _TEMPLATES.get_template("page.html").render(
        title=title,
        lead=lead,
        private=private,
        sections=sections,
        style=Markup(style),
        digest=_digest(style),
        script=Markup(script),
        script_digest=_digest(script),
    )


def write_page(path: Path, title: str, *sections: Markup, lead: str = "", private: bool) -> None:
    """Write a page atomically."""
    write_file(path, page(title, *sections, lead=lead, private=private).encode(errors="replace"))


def figures(values: Mapping[str, str]) -> Markup:
    """A row of headline figures, by name."""
    return render("figures.html", values=values)


def counted(count: int, noun: str) -> str:
    """`1 track`, `1,200 tracks`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _asset(name: str) -> str:
    package, _, file = (name if ":" in name else f"{__package__}:templates/{name}").partition(":")
    return files(package).joinpath(file).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
