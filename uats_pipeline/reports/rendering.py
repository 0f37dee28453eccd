"""Fill a template into one self-contained page."""

import math
from types import ModuleType
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from uats_pipeline.reports import wording
from uats_pipeline.reports.tables_on_phones import with_labelled_cells

PAGES = {
    "index.html": "The release",
    "bank.html": "Item bank",
    "evaluation.html": "Evaluation",
    "stopping.html": "Stopping rule",
}


def render(package: str, template: str, chart_modules: list[ModuleType], **values: Any) -> str:
    """The template is one of that package's. Its ``chart(name, ...)`` calls that function of one of `chart_modules`.

    A page that depends on the current release is given its name as `release`.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("uats_pipeline.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = lambda number: f"{number:,.0f}"
    environment.filters["share"] = wording.share
    environment.filters["fixed"] = lambda number, digits: "" if math.isnan(number) else f"{number:z.{digits}f}"

    def chart(name: str, *arguments: object, **options: Any) -> Markup:
        # Imported here, since it takes half a second and bank.html has no use for it.
        from uats_pipeline.reports.drawing import as_svg

        draw = next(getattr(module, name) for module in chart_modules if hasattr(module, name))
        # The chart library escapes the text that it draws, so its SVG is safe to embed.
        return Markup(as_svg(lambda axes: draw(axes, *arguments), **options))

    shared = {"words": wording, "chart": chart, "pages": PAGES, "page": template, "release": None, "scripts": ""}
    return with_labelled_cells(environment.get_template(template).render(shared | values))
