"""Results as Markdown, aligned so that it also reads well on a terminal."""


def number(value):
    """Three significant digits, which is more than the noise allows."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def table(header, rows, text_columns=1, aligned=True):
    widths = [max(3, *map(len, column)) if aligned else 3 for column in zip(header, *rows)]
    rule = ["-" * width if i < text_columns else "-" * (width - 1) + ":"
            for i, width in enumerate(widths)]
    return "\n".join(
        "| " + " | ".join(text.ljust(width) if i < text_columns else text.rjust(width)
                          for i, (text, width) in enumerate(zip(row, widths))) + " |"
        for row in [header, rule, *rows])


def figures(result, with_ranges=False):
    texts = {}
    for cell in result["cells"]:
        text, samples = number(cell["figure"]), cell["samples"]
        if with_ranges and len(samples) > 1 and cell["figure"]:
            text += f" ±{(max(samples) - min(samples)) / 2 / cell['figure']:.0%}"
        texts[cell["row"], cell["column"]] = text
    rows, columns = ({place[i]: None for place in texts} for i in (0, 1))
    return table(["", *columns],
                 [[row, *(texts.get((row, column), "") for column in columns)] for row in rows])


def bars(results):
    rows = [[bar["claim"],
             f"≥ {bar['least']:g}" if bar["most"] is None else f"≤ {bar['most']:g}",
             "" if bar["goal"] is None else f"{bar['goal']:g}",
             "" if bar["value"] is None else number(bar["value"]),
             "not run" if bar["value"] is None else "met" if bar["met"] else "**missed**"]
            for result in results for bar in result["bars"]]
    return table(["measure", "bar", "goal", "measured", "result"], rows) if rows else ""


def summary(result):
    """What bench/run prints after a scenario."""
    parts = [f"## {result['name']}: {result['title']} ({result['seconds']:.0f} s)",
             figures(result, with_ranges=True), bars([result]),
             *(f"FAILED {failure}" for failure in result["failures"])]
    return "\n" + "\n\n".join(filter(None, parts)) + "\n"
