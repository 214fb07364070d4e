"""A bar for each median, with a line from the least to the greatest."""

import statistics
from collections.abc import Mapping, Sequence

_LABELS, _BARS, _ROW = 170, 430, 28


def bar_chart(title: str, rows: Mapping[str, Sequence[float]]) -> str:
    scale, height = _BARS / max(map(max, rows.values())), _ROW * (len(rows) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LABELS + _BARS + 60}" height="{height}"'
        ' font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="22" font-weight="bold">{title}</text>',
    ]
    ranked = sorted(rows.items(), key=lambda row: -statistics.median(row[1]))
    for index, (name, values) in enumerate(ranked):
        y, middle = _ROW * (index + 2), statistics.median(values)
        left, right = (round(_LABELS + scale * each) for each in (min(values), max(values)))
        colour = "#2a6fdb" if name.startswith("kubebus") else "#a8b0ba"
        parts += [
            f'<text x="{_LABELS - 8}" y="{y + 5}" text-anchor="end">{name}</text>',
            f'<path d="M{_LABELS} {y}h{scale * middle:.0f}" stroke="{colour}" stroke-width="20"/>',
            f'<path d="M{left} {y}H{right}" stroke="black"/>',
            f'<text x="{right + 6}" y="{y + 5}">{middle:.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
