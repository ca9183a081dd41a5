"""The page's pieces. Text from users goes through `text`, and never into a picture."""

import base64
import html
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 70rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word; }
h2 { margin-top: 2rem; border-bottom: 1px solid #ddd; }
img { max-width: 100%; }
table { border-collapse: collapse; }
th, td { padding: .15rem .6rem; text-align: left; }
th { font-weight: 500; color: #555; }
.facts td { overflow-wrap: anywhere; }
.wide { overflow-x: auto; }
.confusion { font-size: 12px; }
.confusion td, .confusion thead th { text-align: center; padding: .15rem; min-width: 1.05rem; }
.confusion tbody th { white-space: pre; max-width: 16rem; overflow: hidden; text-overflow: ellipsis; }
.confusion td { border: 1px solid #eee; }
.samples { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(21rem, 100%), 1fr)); gap: 1rem; }
figure { margin: 0; padding: .5rem; border: 1px solid #ddd; }
figure div { display: flex; }
svg { flex: 1; min-width: 0; max-height: 14rem; fill: none; stroke-linecap: round; }
"""

MOST_DRAWN_POINTS = 2048
GOLDEN_ANGLE = 137.508


def text(value: object) -> str:
    return html.escape(str(value))


def document(title: str, sections: Mapping[str, str]) -> str:
    """`sections` maps headings to markup. The page may run no script and fetch nothing."""
    body = "\n".join(f"<h2>{text(heading)}</h2>\n{markup}" for heading, markup in sections.items())
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{text(title)}</title>
<style>{STYLE}</style>
<h1>{text(title)}</h1>
{body}
</html>
"""


def paragraph(words: str) -> str:
    return f"<p>{text(words)}</p>"


def facts(rows: Iterable[tuple[object, object]]) -> str:
    cells = "".join(f"<tr><th>{text(name)}</th><td>{text(value)}</td></tr>" for name, value in rows)
    return f'<table class="facts">{cells}</table>'


def picture(figure: "Figure", description: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return f'<img alt="{text(description)}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'


def confusion_table(counts: np.ndarray, names: Sequence[object]) -> str:
    """Each cell is shaded by its share of the row."""

    def cell(count: int, total: int, right: bool) -> str:
        shade = f"rgb({'0 114 178' if right else '213 94 0'} / {0.1 + 0.5 * count / max(1, total):.2f})"
        return f'<td style="background: {shade}">{count}</td>' if count else "<td></td>"

    head = "".join(f'<th title="{text(name)}">{number}</th>' for number, name in enumerate(names))
    rows = "".join(
        f"<tr><th>{number}: {text(name)}</th>"
        + "".join(cell(count, sum(row), column == number) for column, count in enumerate(row))
        + "</tr>"
        for number, (name, row) in enumerate(zip(names, counts.tolist(), strict=True))
    )
    return f'<div class="wide"><table class="confusion"><thead><tr><th></th>{head}</thead><tbody>{rows}</table></div>'


def sample(coordinates: np.ndarray, winners: Sequence[np.ndarray], caption: str) -> str:
    """One cloud `[N, D]`, drawn once for each layer's `winners [N]`. A neuron has one hue throughout the page."""
    drawn = slice(None, None, math.ceil(len(coordinates) / MOST_DRAWN_POINTS))
    places = _project(coordinates[drawn])
    views = []
    for layer, winner in enumerate(each[drawn] for each in winners):
        paths = "".join(
            f'<path stroke="hsl({neuron * GOLDEN_ANGLE % 360:.0f} 75% 45%)" d="'
            + "".join(f"M{x} {y}h0" for x, y in places[winner == neuron].tolist())
            + '"/>'
            for neuron in np.unique(winner)
        )
        size = f'viewBox="-105 -105 210 210" stroke-width="{np.clip(160 / len(places) ** 0.5, 4, 10):.0f}"'
        views.append(f'<svg role="img" aria-label="winners in layer {layer + 1}" {size}>{paths}</svg>')
    return f"<figure><div>{''.join(views)}</div><figcaption>{text(caption)}</figcaption></figure>"


def _project(points: np.ndarray) -> np.ndarray:
    """Whole-number screen positions within 100 of the origin. 3-D clouds are seen from the side and a little above."""
    if points.shape[1] >= 3:
        flat = points[:, :3] @ np.array([[0.82, -0.24], [0.57, 0.35], [0.0, 0.91]])
    else:
        flat = np.pad(points, [(0, 0), (0, 2 - points.shape[1])])
    flat = flat - (flat.min(0) + flat.max(0)) / 2
    return np.rint(flat * [100, -100] / (np.abs(flat).max() or 1)).astype(int)
