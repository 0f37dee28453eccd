"""Charts as inline SVG or as small PNGs. The same data always gives the same bytes."""

import base64
import io
from collections.abc import Callable

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

Drawing = Callable[[Axes], None]
# Okabe and Ito's colours, which stay distinct with any colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
GREY = "#777777"

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "uats",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "grid.color": "#e8e8e8",
    "legend.edgecolor": "none",
    "legend.framealpha": 0.85,
    "legend.fontsize": 9,
}


def as_svg(draw: Drawing, size: tuple[float, float] = (5.2, 3.5)) -> str:
    text = _render(draw, size, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])).decode()
    return text[text.index("<svg") :]


def as_markdown_image(draw: Drawing) -> str:
    encoded = base64.b64encode(_render(draw, (5.2, 3.3), format="png", dpi=80)).decode()
    return f"![chart](data:image/png;base64,{encoded})"


def _render(draw: Drawing, size: tuple[float, float], **options: object) -> bytes:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=size)
        # Fixed margins, because an automatic layout doubles the time to draw.
        figure.subplots_adjust(
            left=0.85 / size[0], right=1 - 0.1 / size[0], bottom=0.5 / size[1], top=1 - 0.15 / size[1]
        )
        draw(figure.add_subplot())
        output = io.BytesIO()
        figure.savefig(output, **options)  # type: ignore[arg-type]
    return output.getvalue()
