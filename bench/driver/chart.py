"""One bar for each row: our figure over the best peer's."""

from html import escape

from .page import Line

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


def _bar(line: Line, top: int) -> list[str]:
    ratio = float(line.ratio)
    length = min(ratio, LONGEST_RATIO) * PEER_WIDTH
    colour = AHEAD if ratio <= 1 else BEHIND
    _, _, ours = line.ours.rpartition(": ")
    peer, _, theirs = line.against.rpartition(": ")
    baseline = top + 12
    labels_left = BARS_LEFT + LONGEST_RATIO * PEER_WIDTH + 8
    return [
        _text(BARS_LEFT - 8, baseline, line.work, "end"),
        f'<rect x="{BARS_LEFT}" y="{top}" width="{length:.0f}" height="15" fill="{colour}"/>',
        _text(labels_left, baseline, line.ratio),
        _text(labels_left + 42, baseline, f"{ours} / {theirs}, {peer.partition(' (')[0]}"),
    ]


def chart(lines: list[Line]) -> str:
    """Shows each row's first line, won or lost, unless it compares xco with itself."""
    first: dict[str, Line] = {}
    for line in lines:
        if line.ratio and not line.against.startswith(("xco", "among")):
            first.setdefault(line.row, line)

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
    for index, line in enumerate(first.values()):
        elements += _bar(line, TOP + index * LINE)
    elements += [
        f'<path d="M{level} {TOP - 5}V{height - 28}" stroke="#333"/>',
        _text(WIDTH / 2, height - 10, FOOTNOTE, "middle"),
        "</svg>",
    ]
    return "\n".join(elements) + "\n"
