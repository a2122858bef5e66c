"""Draws each workload's cost as a bar chart."""

from collections.abc import Sequence
from html import escape

from benchmarks.medians import format_figure, medians
from benchmarks.result import Result

_WIDTH = 600
_BARS_START = 140
_LONGEST_BAR = 400
_ROW = 22


def svg(results: Sequence[Result]) -> str:
    """Return a chart with a panel for each workload, each on its own scale."""
    shapes = []
    y = 0
    for workload, crawlers in medians(results).items():
        heading = next(iter(next(iter(crawlers.values()))))
        costs = {crawler: figures[heading] for crawler, figures in crawlers.items()}
        y += _ROW + 8
        shapes.append(_text(12, y, f"{workload}: {heading}, lower is better", 'font-weight="bold"'))
        for crawler, cost in costs.items():
            y += _ROW
            length = round(_LONGEST_BAR * cost / (max(costs.values()) or 1))
            colour = "#0969da" if crawler.startswith("longline") else "#afb8c1"
            shapes += [
                _text(_BARS_START - 8, y, crawler, 'text-anchor="end"'),
                f'<rect x="{_BARS_START}" y="{y - 13}" width="{length}" height="16" '
                f'fill="{colour}"/>',
                _text(_BARS_START + length + 6, y, format_figure(cost)),
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + _ROW}" '
            'font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _text(x: int, y: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text)}</text>'
