"""Rewrite the tables of docs/benchmarks.md, and the README's chart, from docs/results/."""

import json
import math
import re
from pathlib import Path

from benchmarks.harness import OURS
from breakeven.utils.units import format_seconds

DOCS = Path(__file__).parents[1] / "docs"
PAGE, CHART = DOCS / "benchmarks.md", DOCS / "speed.svg"
# As <!-- table: RECORD SUITE,SUITE -->, with what it last gave.
_BLOCK = re.compile(r"(<!-- (\w+):([^>]*)-->\n).*?(<!-- end -->)", re.DOTALL)
# What a case is compared with that is no other library.
_NO_PEER = re.compile(r"breakeven|limit|our |one |two |a tenth|np\.fromiter|cuML")
_LEAST_ERROR_SHOWN = 1e-3
_HEADLINES = {
    "100M integers to the GPU": ("load", "100M int32, NumPy to GPU"),
    "PCA of 80,000 x 5,000": ("pca", "genotypes(80_000, 5_000), 2 components, from host"),
    "Boosting, 10,000 x 20": ("boosting", "GPU fit, table(10000, 20, 3), 31 leaves"),
    "Boosting, 1M x 28": ("boosting", "GPU fit, table(1000000, 28), 31 leaves"),
    "Boosting, 10M x 100": ("boosting", "GPU fit, table(10000000, 100), 31 leaves"),
    "Random forest, 195,000 x 128": (
        "forest",
        "GPU fit, RandomForestClassifier, table(195000, 128)",
    ),
    "SVM, 36,000 x 156": ("svm", "GPU fit, clusters(36_000), C=10"),
    "Its grid of 125 fits": ("search", "GPU search, SVC, 25 settings, clusters(36_000)"),
    "PCA of 20,000 x 5,000, CPU only": ("pca", "CPU, genotypes(20_000, 5_000), 2 components"),
    "Boosting, 1M x 28, CPU only": ("boosting", "CPU fit, table(1000000, 28), 31 leaves"),
    "Forest, 100,000 x 28, CPU only": (
        "forest",
        "CPU fit, RandomForestClassifier, table(100000, 28)",
    ),
    "SVM, 12,000 x 156, CPU only": ("svm", "CPU fit, clusters(12_000), C=10"),
    "SVM grid of 125 fits, CPU only": ("search", "CPU search, SVC, 25 settings, clusters(4_000)"),
}


def main():
    PAGE.write_text(filled(PAGE.read_text()))
    draw(max(records().values(), key=lambda record: len(_headlines(record))), CHART)


def records():
    return {path.stem: json.loads(path.read_text()) for path in sorted(DOCS.glob("results/*.json"))}


def filled(page):
    known = records()
    makers = {maker.__name__: maker for maker in (table, figures, machines, losses, real, gaps)}

    def block(match):
        opening, kind, arguments, closing = match.groups()
        header, *rows = makers[kind](known, *arguments.split())
        lines = (f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
        return f"{opening}\n{''.join(lines)}\n{closing}"

    return _BLOCK.sub(block, page)


def machines(known):
    yield "record", "GPU", "CPU", "software"
    for name, record in known.items():
        gpu, cpu, versions = (record["machine"][part] for part in ("gpu", "cpu", "versions"))
        software = ", ".join(f"{package} {version}" for package, version in versions.items())
        yield f"[{name}](results/{name}.json)", gpu, cpu, software


def table(known, record, suites):
    yield _place(known[record]), OURS, "beside", "target"
    for suite in suites.split(","):
        for case, result in known[record]["suites"][suite].items():
            yield case, *_cells(result)


def figures(known, record):
    yield _place(known[record]), "measured", "target"
    for own in known[record]["suites"]["planner"]["planner"]["figures"]:
        target = "" if own["most"] is None else f"{own['most']:g}" + ": missed" * (not own["met"])
        yield own["figure"], f"{float(format(own['value'], '.3g')):,g}", target


def losses(known):
    yield "case", "machine", "cause"
    for record in known.values():
        for case, result in (pair for suite in record["suites"].values() for pair in suite.items()):
            if "target_seconds" not in result:
                continue
            name, seconds = fastest_peer(result)
            causes = {
                f"{name} is faster": seconds < result["seconds"][OURS],
                "misses its target": not result["met"],
                "misses its accuracy": not result["accurate"],
            }
            if any(causes.values()):
                yield case, _place(record), "; ".join(filter(causes.get, causes))


def real(known, record):
    """A row for each data set. A cell has our excess loss, and the peer's time over ours."""
    results = known[record]["suites"]["real"]
    kinds = "boosting", "LGBM", "RandomForest", "ExtraTrees", "SVC SVR", "PCA"
    yield "data", "awkward for", *(kind.replace(" ", ", ") for kind in kinds), "credit"
    for data in dict.fromkeys(name.split()[0] for name in results):
        owns = [
            next(filter(None, (results.get(f"{data} {name}") for name in kind.split())))
            for kind in kinds
        ]
        cells = (f"{_excess(own)}, {own['peer_seconds'] / own['seconds']:.1f}x" for own in owns)
        yield data, owns[0]["traits"], *cells, owns[0]["credit"]


def gaps(known, record):
    yield "case", "excess loss", "cause"
    for name, own in known[record]["suites"]["real"].items():
        if own["verdict"] != "ok":
            yield name, _excess(own), own["cause"] or "within two standard errors"


def _excess(result):
    return f"{result['loss'] / result['peer_loss'] - 1:+z.1%}"


def fastest_peer(result):
    comm = {name: own for name, own in result["seconds"].items() if not _NO_PEER.match(name)}
    return min(comm.items(), key=lambda pair: pair[1], default=(None, math.inf))


def _place(record):
    gpu, cores = record["machine"]["gpu"], record["machine"]["cpu"].split()[0]
    return f"{cores} cores" + ("" if gpu == "none" else f", {gpu.split()[1]}")


def _cells(result):
    ours, target = result["seconds"][OURS], result["target_seconds"]
    own, limits = [format_seconds(ours)], [format_seconds(target)] * (target < math.inf)
    for name, bound in result["bounds"].items():
        own.append(f"{name}: {bound['value']:.3g}")
        limits += [f"{bound['most']:.3g}"] * (bound["most"] < math.inf)
    others = []
    for name, seconds in result["seconds"].items():
        error, ratio = result["errors"].get(name, 0), seconds / ours
        notes = f"{ratio:.{0 if ratio >= 10 else 1 if ratio >= 2 else 2}f}x"
        notes += f", error {error:.1%}" * (error > _LEAST_ERROR_SHOWN)
        others += [f"{name} {format_seconds(seconds)} ({notes})"] * (name != OURS)
    return "; ".join(own), "; ".join(others), "; ".join(limits) + ": missed" * (not result["met"])


def _headlines(record):
    suites = record["suites"]
    return {
        label: suites[suite][case]
        for label, (suite, case) in _HEADLINES.items()
        if case in suites.get(suite, {})
    }


def draw(record, path):
    import matplotlib as mpl
    from matplotlib.figure import Figure

    results = _headlines(record)
    figure = Figure(figsize=(9, 1 + 0.28 * len(results)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlim=(1, 2e4), xlabel="times as fast as the best peer")
    for label, result in results.items():
        (peer, theirs), ours = fastest_peer(result), result["seconds"][OURS]
        bars = axes.barh(label, theirs / ours, color="C0" if "CPU only" in label else "C1")
        times = f"{format_seconds(ours)} against {format_seconds(theirs)}"
        axes.bar_label(bars, [f"{times}: {peer}"], padding=4, fontsize=9)
    axes.set_xticks([1, 10, 100], ["1x", "10x", "100x"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(f"breakeven on {_place(record)}", loc="left")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "breakeven"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main()
