"""A review as one HTML page that needs nothing else: no script, no network, and every text escaped."""

from base64 import b64encode
from functools import cache
from pathlib import Path

from jinja2 import Environment, StrictUndefined, Template

from .blocks import Chart, Section
from .charts import draw
from .review import Review


def render_page(review: Review) -> str:
    return _template().render(review=review)


def render_section(section: Section) -> str:
    """Without the page's styles, for a notebook."""
    return _template().render(review=None, section=section)


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"image": _image, "kind": _kind}
    return environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))


def _image(chart: Chart) -> str:
    # As an image, nothing in an SVG can run or reach the page.
    return f"data:image/svg+xml;base64,{b64encode(draw(chart).encode()).decode()}"


def _kind(block: object) -> str:
    return type(block).__name__
