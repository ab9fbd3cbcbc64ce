"""The backlog rates as an SVG bar chart."""

from html import escape

from benchmarks.figures import OURS, RATE, Sample, number

_WIDTH, _LABELS, _LONGEST, _LINE = 720, 140, 490, 22


def chart(figures: list[Sample]) -> str:
    """One group of bars a backlog case, all on one scale."""
    rates = [figure for figure in figures if figure.case.startswith("backlog") and figure.unit == RATE]
    fastest = max((figure.value for figure in rates), default=1)
    shapes = [_text(12, 24, "Changes a second, after start-up (medians)", 'font-size="16" font-weight="bold"')]
    y = 30
    for case in dict.fromkeys(figure.case for figure in rates):
        y += _LINE + 10
        shapes.append(_text(12, y, case, 'font-weight="bold"'))
        for figure in (figure for figure in rates if figure.case == case):
            y += _LINE
            length = max(1, round(_LONGEST * figure.value / fastest))
            colour = "#0b6bcb" if figure.contender == OURS else "#9aa5b1"
            shapes += [
                _text(_LABELS - 8, y, figure.contender, 'text-anchor="end"'),
                f'<rect x="{_LABELS}" y="{y - 13}" width="{length}" height="16" fill="{colour}"/>',
                _text(_LABELS + length + 6, y, number(figure.value)),
            ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + _LINE}" role="img" '
        'font-family="sans-serif" font-size="13" fill="#1f2933">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
