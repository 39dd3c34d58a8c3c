"""SVG charts.  They have their own background, so they can be read on a dark page too."""

import math
import statistics
from html import escape

from .markdown import number

WIDTH = 760
OURS, LIMIT, INK, GRID = "#0072b2", "#bbb", "#222", "#e4e4e4"
PEERS = ("#e69f00", "#009e73", "#cc79a7", "#d55e00", "#666")


def _text(x, y, text, anchor="start", colour=INK, style=""):
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}"{style}>'
            f"{escape(text)}</text>")


def _svg(title, height, parts):
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" role="img">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        _text(16, 26, title, style=' font-size="15" font-weight="bold"'),
        *parts, "</svg>\n"])


def _ticks(highest):
    """Round numbers from zero to at least that."""
    magnitude = 10 ** math.floor(math.log10(highest / 6))
    step = next(m * magnitude for m in (1, 2, 5, 10) if highest <= 6 * m * magnitude)
    return [i * step for i in range(math.ceil(highest / step) + 1)]


def _smoothed(points):
    """The first point stays, since a system may be at its best only then."""
    return points[:1] + [(x, statistics.median(y for _, y in points[max(0, i - 2):i + 3]))
                         for i, (x, _) in enumerate(points) if i > 0]


def lines(title, x_label, series):
    """series is {name: [(x, y), ...]}, drawn as running medians of five points."""
    left, right, top, bottom = 80, WIDTH - 230, 50, 320
    series = {name: _smoothed(points) for name, points in series.items()}
    x_ticks, y_ticks = (_ticks(max(point[i] for line in series.values() for point in line) or 1)
                        for i in (0, 1))

    def across(x):
        return left + (right - left) * x / x_ticks[-1]

    def up(y):
        return bottom - (bottom - top) * y / y_ticks[-1]

    parts = [_text((left + right) / 2, bottom + 42, x_label, "middle")]
    parts += [_text(across(x), bottom + 20, number(x), "middle") for x in x_ticks]
    for y in y_ticks:
        parts += [f'<path d="M{left} {up(y):.0f}H{right}" stroke="{GRID}"/>',
                  _text(left - 8, up(y) + 4, number(y), "end")]

    # Labels go from the bottom up, so that each can make room for the one below.
    colours = dict(zip(series, (OURS, *PEERS * len(series))))
    label_y = bottom + 16
    for name, points in sorted(series.items(), key=lambda item: item[1][-1][1]):
        path = " ".join(f"{across(x):.1f},{up(y):.1f}" for x, y in points)
        label_y = min(label_y - 16, up(points[-1][1]) + 4)
        parts += [f'<polyline points="{path}" fill="none" stroke="{colours[name]}" '
                  'stroke-width="2" stroke-linejoin="round"/>',
                  _text(right + 8, label_y, name, colour=colours[name],
                        style=' font-weight="bold"')]
    return _svg(title, bottom + 56, parts)


def bars(title, values):
    """values is {name: number}."""
    left, right, top, pitch = 220, WIDTH - 90, 46, 26
    parts = []
    for i, (name, value) in enumerate(sorted(values.items(), key=lambda item: -item[1])):
        y, length = top + i * pitch, (right - left) * value / max(values.values())
        colour = (OURS if name.startswith("retry_queue") else
                  LIMIT if name.endswith("alone") else PEERS[0])
        parts += [_text(left - 8, y + 14, name, "end"),
                  f'<rect x="{left}" y="{y}" width="{length:.1f}" height="19" fill="{colour}"/>',
                  _text(left + length + 6, y + 14, number(value))]
    return _svg(title, top + len(values) * pitch + 10, parts)
