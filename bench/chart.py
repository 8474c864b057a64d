"""Draws the benchmark's figures as an SVG file."""

from collections.abc import Iterator, Mapping

SERVERS = {"stock": "#8c8c8c", "tensorworkerd": "#1f6fb2", "bare gRPC": "#e69f00"}
WIDTH, LABEL_WIDTH, BAR_WIDTH, BAR_HEIGHT, LINE = 680, 170, 400, 14, 26

Rows = dict[str, list[float]]


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{more}>{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return (f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR_HEIGHT - 2}" '
            f'fill="{colour}"/>')


class Chart:
    def __init__(self) -> None:
        self.y = LINE

    def legend(self) -> Iterator[str]:
        for place, (name, colour) in enumerate(SERVERS.items()):
            x = LABEL_WIDTH + place * BAR_WIDTH / len(SERVERS)
            yield bar(x, self.y - 10, BAR_HEIGHT, colour) + text(x + 20, self.y, name)
        self.y += LINE

    def panel(self, title: str, rows: Rows, number: str) -> Iterator[str]:
        if not rows:
            return
        longest = max(value for values in rows.values() for value in values)
        yield text(10, self.y, title, ' font-weight="bold"')
        self.y += LINE
        for label, values in rows.items():
            yield text(LABEL_WIDTH - 10, self.y, label, ' text-anchor="end"')
            for value, colour in zip(values, SERVERS.values()):
                width = BAR_WIDTH * value / longest
                yield (bar(LABEL_WIDTH, self.y - 10, width, colour) +
                       text(LABEL_WIDTH + width + 6, self.y, format(value, number)))
                self.y += BAR_HEIGHT
            self.y += BAR_HEIGHT // 2
        self.y += LINE // 2


def draw(figures: Mapping[str, list[float]]) -> str:
    def ending_in(suffix: str) -> Rows:
        return {name.removesuffix(suffix): values for name, values in figures.items()
                if name.endswith(suffix)}

    rates, chart = ending_in(".steps_per_second"), Chart()
    shares = {name: [value / values[0] for value in values]
              for name, values in ending_in(".cpu_us").items() if name not in rates}
    shapes = [*chart.legend(),
              *chart.panel("The server's CPU per step, as a share of stock's", shares, ".0%"),
              *chart.panel("Steps per second, by the number of trainers",
                           {name.split("_")[-1]: row for name, row in rates.items()}, ",.0f")]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{chart.y - LINE // 2}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
