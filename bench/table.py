"""A Markdown table, printed a row at a time."""

NAME_WIDTH, LEAST_WIDTH = 15, 8


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


class Table:
    """A column of names, and then columns of figures."""

    def __init__(self, titles: list[str]) -> None:
        self.widths = [max(len(title), LEAST_WIDTH) for title in titles[1:]]
        self.add(titles)
        self.add(["-" * NAME_WIDTH, *("-" * (width - 1) + ":" for width in self.widths)])

    def add(self, cells: list[str]) -> None:
        rest = (cell.rjust(width) for width, cell in zip(self.widths, cells[1:], strict=True))
        print(f"| {cells[0]:<{NAME_WIDTH}} | {' | '.join(rest)} |", flush=True)
