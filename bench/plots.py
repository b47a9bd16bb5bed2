"""The pictures in docs/performance.md and docs/reliability.md."""

from collections.abc import Callable
from pathlib import Path

from cloud import Json
from matplotlib.axes import Axes
from matplotlib.figure import Figure

OURS, THEIRS, LIMIT = "#1f6feb", "#d1791a", "#9aa0a6"


def bars(axes: Axes, title: str, rows: list[tuple[str, float, str]], digits: int = 0) -> None:
    labels, values, colours = zip(*rows, strict=True)
    axes.bar_label(axes.barh(labels, values, color=colours), fmt=f"{{:,.{digits}f}}", padding=3)
    axes.invert_yaxis()
    axes.set_title(title, loc="left", fontsize=10)
    axes.margins(x=0.2)
    axes.spines[["top", "right"]].set_visible(False)


def performance(results: Json) -> Figure:
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    harm, rollout, early, release = figure.subplots(2, 2).flat
    lost = results["bad_images"]["task_seconds_lost"]
    rows = [("changeover", lost["changeover"], OURS), ("Ansible and CDK", lost["peers"], THEIRS)]
    bars(harm, "Task-seconds lost to six kinds of bad image", rows)
    roll = next(tools for name, tools in results["rollouts"].items() if name.startswith("100 behind a target-group"))
    rows = [
        ("the limit", roll["changeover"]["limit"], LIMIT),
        ("changeover", roll["changeover"]["seconds"], OURS),
        ("Ansible", roll["ansible"]["seconds"], THEIRS),
    ]
    bars(rollout, "Rolling 100 instances, simulated seconds", rows)

    def pair(tools: Json, figure: Callable[[Json], float]) -> list[tuple[str, float, str]]:
        return [("changeover", figure(tools["changeover"]), OURS), ("CDK's hook", figure(tools["cdk"]), THEIRS)]

    rows = pair(results["drains"], lambda it: it["killed"] + it["stopped"])
    bars(early, "Tasks killed or stopped early in the drain scenarios", rows)
    rows = pair(next(iter(results["releases"].values())), lambda it: it["all"]["mean"])
    bars(release, "Empty until released, mean simulated seconds", rows, 1)
    return figure


def reliability(faults: Json) -> Figure:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    time, serving = figure.subplots(1, 2)
    runs = [(float(share[:-1]), run) for share, its in faults.items() for run in its]
    for axes, key, title in (
        (time, "seconds", "Rolling 12 instances, simulated seconds"),
        (serving, "lowest_serving", "Fewest instances serving"),
    ):
        for outcome, label, marker, colour in (
            ("succeeded", "succeeded", "o", OURS),
            ("failed", "gave up", "x", THEIRS),
        ):
            chosen = [(share, run) for share, run in runs if run["outcome"] == outcome]
            shares, values = [share for share, _ in chosen], [run[key] for _, run in chosen]
            axes.plot(shares, values, marker, color=colour, alpha=0.7, label=label)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_xlabel("calls throttled, %, with every other fault in proportion")
        axes.set_ylim(0, 1.15 * max(run[key] for _, run in runs))
        axes.spines[["top", "right"]].set_visible(False)
    time.legend(frameon=False)
    return figure


def draw(results: Json, folder: Path) -> None:
    if results.keys() >= {"rollouts", "releases", "drains", "bad_images"}:
        performance(results).savefig(folder / "performance.png")
    if "faults" in results:
        reliability(results["faults"]).savefig(folder / "reliability.png")
