"""Rebuild the tables of docs/benchmarks.md, and the README's chart, from docs/results/.

In the page, `<!-- NAME: ARGUMENTS -->` and `<!-- end -->` enclose a generated table. NAME is a
key of `_TABLES`. Its function takes all the results and those arguments, and yields the header and
then the rows.
"""

import json
import math
import re
from pathlib import Path

from benchmarks.harness import OURS
from breakeven.utils.units import format_seconds

DOCS = Path(__file__).parents[1] / "docs"
PAGE, CHART = DOCS / "benchmarks.md", DOCS / "speed.svg"
_BLOCK = re.compile(r"(<!-- (\w+):([^>]*)-->\n).*?(<!-- end -->)", re.DOTALL)
# These calls are not peers: our own, partial work, and NVIDIA's figure for other data.
_NOT_A_PEER = re.compile(r"breakeven|lower bound|our |one |two |a tenth|cuML")
_MIN_ERROR_SHOWN = 1e-3
# Each row of the summary has a label, a suite, and a pattern that selects its cases.
_SUMMARY = [
    ("[PCA](#pca)", "pca", ""),
    ("[Boosting](#boosting), fit", "boosting", "fit"),
    ("[Boosting](#boosting), predict", "boosting", "predict"),
    ("[Random forest](#forests), fit", "forest", "fit, Random"),
    ("[Extra trees](#forests), fit", "forest", "fit, Extra"),
    ("[Random forest](#forests), predict", "forest", "predict"),
    ("[SVM](#svms-and-searches), fit", "svm", ""),
    ("[SVM](#svms-and-searches), grid search", "search", "SVC"),
    ("[Imported models](#lightgbm-scripts-and-imported-models), predict", "interop", "imported"),
]
# Each bar of the chart has a label and a case.
_CHART_CASES = {
    "100M integers to the GPU": "100M int32, NumPy to GPU",
    "PCA of 80,000 x 5,000": "genotypes(80_000, 5_000), 2 components, from host",
    "Boosting, 10,000 x 20": "GPU fit, table(10000, 20, 3), 31 leaves",
    "Boosting, 1M x 28": "GPU fit, table(1000000, 28), 31 leaves",
    "Boosting, 10M x 100": "GPU fit, table(10000000, 100), 31 leaves",
    "Random forest, 195,000 x 128": "GPU fit, RandomForestClassifier, table(195000, 128)",
    "SVM, 36,000 x 156": "GPU fit, clusters(36_000), C=10",
    "Its grid of 125 fits": "GPU search, SVC, 25 settings, clusters(36_000)",
    "PCA of 20,000 x 5,000, CPU only": "CPU, genotypes(20_000, 5_000), 2 components",
    "Boosting, 1M x 28, CPU only": "CPU fit, table(1000000, 28), 31 leaves",
    "Forest, 100,000 x 28, CPU only": "CPU fit, RandomForestClassifier, table(100000, 28)",
    "SVM, 12,000 x 156, CPU only": "CPU fit, clusters(12_000), C=10",
    "SVM grid of 125 fits, CPU only": "CPU search, SVC, 25 settings, clusters(4_000)",
}


def main():
    PAGE.write_text(fill_tables(PAGE.read_text()))
    draw_chart(load_results()["gpu"], CHART)


def load_results():
    """Read every results file, by the stem of its name."""
    return {path.stem: json.loads(path.read_text()) for path in sorted(DOCS.glob("results/*.json"))}


def fill_tables(page):
    """Return the page's text with each generated table brought up to date."""
    files = load_results()

    def fill(match):
        opening, name, arguments, closing = match.groups()
        header, *rows = _TABLES[name](files, *arguments.split())
        lines = (f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
        return f"{opening}\n{''.join(lines)}\n{closing}"

    return _BLOCK.sub(fill, page)


def summary_table(files):
    """The range of our speed-up over the fastest peer, for each task on each device."""
    columns = (files["gpu"], False), (files["gpu"], True), (files["two-cores"], True)
    yield (
        "task",
        f"GPU: {files['gpu']['machine']['gpu'].split()[1]}",
        "CPU: 16 cores",
        "CPU: 2 cores",
    )
    for label, suite, pattern in _SUMMARY:
        ranges = (_speedup_range(r["suites"][suite], pattern, is_cpu) for r, is_cpu in columns)
        yield label, *ranges


def machines_table(files):
    yield "results", "GPU", "CPU", "software"
    for name, results in files.items():
        gpu, cpu, versions = (results["machine"][part] for part in ("gpu", "cpu", "versions"))
        software = ", ".join(f"{package} {version}" for package, version in versions.items())
        yield f"[{name}](results/{name}.json)", gpu, cpu, software


def cases_table(files, file, suites):
    """Every case of the comma-separated suites, on one machine."""
    yield _machine_name(files[file]), OURS, "compared with", "target"
    for suite in suites.split(","):
        for case, result in files[file]["suites"][suite].items():
            yield case, _our_cell(result), _peers_cell(result), _target_cell(result)


def planner_table(files, file):
    yield _machine_name(files[file]), "measured", "target"
    for row in files[file]["suites"]["planner"]["planner"]["figures"]:
        target = "" if row["max"] is None else f"{row['max']:g}{'' if row['met'] else ': missed'}"
        yield row["figure"], f"{float(format(row['value'], '.3g')):,g}", target


def losses_table(files):
    """Every case in which a peer is faster, or we miss a target or a tolerance."""
    yield "case", "machine", "result"
    for results in files.values():
        for case, result in _timed_cases(results).items():
            peer, seconds = fastest_peer(result)
            faults = {
                f"{peer} is faster": seconds < result["seconds"][OURS],
                "misses its target": not result["met"],
                "misses its accuracy": not result["accurate"],
            }
            if any(faults.values()):
                yield case, _machine_name(results), "; ".join(filter(faults.get, faults))


def real_data_table(files, file):
    """A row for each data set. A cell has our excess loss, and the peer's time over ours."""
    results = files[file]["suites"]["real"]
    columns = "boosting", "LGBM", "RandomForest", "ExtraTrees", "SVC, SVR", "PCA"
    yield "data", "difficulty", *columns, "credit"
    for data in dict.fromkeys(name.split()[0] for name in results):
        names = (f"{data} {model}" for column in columns for model in column.split(", "))
        row = [results[name] for name in names if name in results]
        cells = (f"{_excess_loss(r)}, {r['peer_seconds'] / r['seconds']:.1f}x" for r in row)
        yield data, row[0]["traits"], *cells, row[0]["credit"]


def deficits_table(files, file):
    """The real data sets on which our loss is noticeably above the peer's."""
    yield "case", "excess loss", "cause"
    for name, result in files[file]["suites"]["real"].items():
        if result["status"] != "ok":
            yield name, _excess_loss(result), result["cause"] or "within two standard errors"


_TABLES = {
    "summary": summary_table,
    "machines": machines_table,
    "table": cases_table,
    "planner": planner_table,
    "losses": losses_table,
    "real": real_data_table,
    "deficits": deficits_table,
}


def fastest_peer(result):
    """Return the fastest other library's name and seconds, or None and infinity."""
    peers = (item for item in result["seconds"].items() if not _NOT_A_PEER.match(item[0]))
    return min(peers, key=lambda item: item[1], default=(None, math.inf))


def _timed_cases(results):
    """Collect the cases that the harness ran, from all suites, by name."""
    cases = (item for suite in results["suites"].values() for item in suite.items())
    return {name: result for name, result in cases if "target_seconds" in result}


def _speedup_range(cases, pattern, is_cpu):
    selected = (r for name, r in cases.items() if pattern in name and ("CPU" in name) == is_cpu)
    ratios = [fastest_peer(result)[1] / result["seconds"][OURS] for result in selected]
    ratios = sorted(filter(math.isfinite, ratios))
    return " to ".join(dict.fromkeys(map(_format_ratio, ratios[:1] + ratios[-1:])))


def _machine_name(results):
    gpu, cores = results["machine"]["gpu"], results["machine"]["cpu"].split()[0]
    return f"{cores} cores" + ("" if gpu == "none" else f", {gpu.split()[1]}")


def _our_cell(result):
    metrics = (f"{name}: {metric['value']:.3g}" for name, metric in result["metrics"].items())
    return "; ".join([format_seconds(result["seconds"][OURS]), *metrics])


def _peers_cell(result):
    cells = []
    for name, seconds in result["seconds"].items():
        if name != OURS:
            ratio = _format_ratio(seconds / result["seconds"][OURS])
            error = result["errors"].get(name, 0)
            note = f", error {error:.1%}" if error > _MIN_ERROR_SHOWN else ""
            cells.append(f"{name} {format_seconds(seconds)} ({ratio}{note})")
    return "; ".join(cells)


def _target_cell(result):
    seconds = result["target_seconds"]
    targets = [format_seconds(seconds)] if seconds < math.inf else []
    targets += [f"{m['max']:.3g}" for m in result["metrics"].values() if m["max"] < math.inf]
    return "; ".join(targets) + ("" if result["met"] else ": missed")


def _format_ratio(ratio):
    return f"{ratio:.{0 if ratio >= 10 else 1 if ratio >= 2 else 2}f}x"


def _excess_loss(result):
    return f"{result['loss'] / result['peer_loss'] - 1:+z.1%}"


def draw_chart(results, path):
    from matplotlib.figure import Figure

    cases = _timed_cases(results)
    figure = Figure(figsize=(9, 1 + 0.28 * len(_CHART_CASES)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlim=(1, 2e4), xlabel="times as fast as the best peer")
    for label, case in _CHART_CASES.items():
        (peer, theirs), ours = fastest_peer(cases[case]), cases[case]["seconds"][OURS]
        bars = axes.barh(label, theirs / ours, color="C0" if "CPU only" in label else "C1")
        times = f"{format_seconds(ours)} against {format_seconds(theirs)}"
        axes.bar_label(bars, [f"{times}: {peer}"], padding=4, fontsize=9)
    axes.set_xticks([1, 10, 100], ["1x", "10x", "100x"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(f"breakeven on {_machine_name(results)}", loc="left")
    save_figure(figure, path)


def save_figure(figure, path):
    """Save a figure with no date or random IDs, so that the same results give the same file."""
    import matplotlib as mpl

    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "breakeven"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main()
