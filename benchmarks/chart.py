"""Draws every case's ratio to its fastest peer, one row per operator."""

from pathlib import Path


def draw(ratios: dict[str, float], path: Path) -> None:
    """`ratios` maps each case's name, which starts with its operator, to its ratio."""
    import matplotlib  # only here, since a GPU machine may lack it
    from matplotlib.figure import Figure

    rows: dict[str, list[float]] = {}
    for name, ratio in ratios.items():
        rows.setdefault(name.split()[0], []).append(ratio)
    figure = Figure(figsize=(7.5, 0.22 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    for index, row in enumerate(rows.values()):
        axes.plot(row, [index] * len(row), "o-", color="C0", alpha=0.75, linewidth=1)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    ticks = [1, 2, 5, 10, 20, 50, 100, 200, 500]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_xlabel("Speed relative to the fastest peer, one dot per case")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
