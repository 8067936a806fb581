"""One bar for each row: our figure over the best peer's."""

from html import escape

from .model import Comparison, Table
from .report import format_value

WIDTH = 920
TOP = 58
LINE = 22
BARS_LEFT = 330
PEER_WIDTH = 150
LONGEST_RATIO = 2.0
"""A longer bar is cut off; its label still gives the ratio."""

AHEAD = "#1f77b4"
BEHIND = "#d95f02"
FOOTNOTE = "Left out: corosensei, which is inlined; tokio for spawn, tree and memory (no stacks)."


def _text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'


def _bar(comparison: Comparison, top: int) -> list[str]:
    assert comparison.ratio and comparison.ours and comparison.best_peer
    peer, figure = comparison.best_peer
    unit = comparison.measure.unit
    length = min(comparison.ratio, LONGEST_RATIO) * PEER_WIDTH
    colour = AHEAD if comparison.ratio <= 1 else BEHIND
    ours = format_value(comparison.ours.median, unit)
    theirs = format_value(figure.median, unit)
    baseline = top + 12
    labels_left = BARS_LEFT + LONGEST_RATIO * PEER_WIDTH + 8
    return [
        _text(BARS_LEFT - 8, baseline, comparison.measure.title, "end"),
        f'<rect x="{BARS_LEFT}" y="{top}" width="{length:.0f}" height="15" fill="{colour}"/>',
        _text(labels_left, baseline, f"{comparison.ratio:.2f}"),
        _text(labels_left + 42, baseline, f"{ours} / {theirs}, {peer.label}"),
    ]


def chart(comparisons: list[Comparison]) -> str:
    """Shows each row's first target, whether it is met or not."""
    first: dict[str, Comparison] = {}
    for each in comparisons:
        if each.target.table is Table.PEERS and each.ratio is not None:
            first.setdefault(each.row.name, each)

    height = TOP + LINE * len(first) + 28
    level = BARS_LEFT + PEER_WIDTH
    title = "Cost of xco over the best comparable peer's. Shorter is better."
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
        f' width="{WIDTH}" font-family="sans-serif" font-size="12" role="img">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<g font-size="15">{_text(WIDTH / 2, 24, title, "middle")}</g>',
        _text(level, TOP - 10, "peer = 1", "middle"),
    ]
    for index, comparison in enumerate(first.values()):
        elements += _bar(comparison, TOP + index * LINE)
    elements += [
        f'<path d="M{level} {TOP - 5}V{height - 28}" stroke="#333"/>',
        _text(WIDTH / 2, height - 10, FOOTNOTE, "middle"),
        "</svg>",
    ]
    return "\n".join(elements) + "\n"
