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
# These calls are not peers: our own, and a part of the work.
_NOT_A_PEER = re.compile(r"breakeven|lower bound|our |one |two |a tenth|its |no limit")
_MIN_ERROR_SHOWN = 1e-3
# Each row of the summary has a pattern for the names of its cases. It selects only those that
# include the strongest peer for the task.
_SUMMARY = {
    "PCA": r"genotypes\(80_000.* components|CPU, (genotypes|table)|CPU fit, PCA",
    "Boosting, fit": r".PU fit, table",
    "Boosting, predict": r".PU predict, table",
    "Random forest, fit": r"(GPU fit, Random.*\d\)$|CPU fit, Random.*200000)",
    "Extra trees, fit": r"CPU fit, Extra.*200000",
    "Forests, predict": r".PU predict, (Random|Extra)",
    "SVM, fit": r"GPU fit, (binary|clusters)|CPU fit, SVC",
    "SVM, predict": r".PU predict, (binary )?SVC",
}
# Each bar of the chart has a label and a case.
_CHART_CASES = {
    "100M integers to the GPU": "100M int32, NumPy to GPU",
    "Parquet to the GPU, 10M x 28": "10M x 28 float32, Snappy Parquet to GPU",
    "PCA of 80,000 x 5,000": "genotypes(80_000, 5_000), 2 components, from host",
    "Boosting, 10,000 x 20": "GPU fit, table(10000, 20, 3), 31 leaves",
    "Boosting, 1M x 28": "GPU fit, table(1000000, 28), 31 leaves",
    "The same at depth 8, resident": "GPU fit, table(1000000, 28), depth 8, resident",
    "Boosting, 10M x 100": "GPU fit, table(10000000, 100), 31 leaves",
    "Random forest, 1M x 28": "GPU fit, RandomForestClassifier, table(1000000, 28)",
    "SVM, 36,000 x 156, 10 classes": "GPU fit, clusters(36_000), C=10",
    "SVM, 1M x 156, 2 classes": "GPU fit, binary SVC, clusters(1000000)",
    "PCA of 20,000 x 5,000, CPU only": "CPU, genotypes(20_000, 5_000), 2 components",
    "Boosting, 1M x 28, CPU only": "CPU fit, table(1000000, 28), 31 leaves",
    "Forest, 200,000 x 28, CPU only": "CPU fit, RandomForestClassifier, table(200000, 28)",
    "SVM, 36,000 x 156, CPU only": "CPU fit, SVC, clusters(36000), 10 classes",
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
    yield "task", "GPU", "CPU: 16 cores", "CPU: 2 cores"
    for label, pattern in _SUMMARY.items():
        ranges = (_speedup_range(_timed_cases(r), pattern, is_cpu) for r, is_cpu in columns)
        yield label, *ranges


def machines_table(files):
    yield "results", "GPU", "CPU", "software"
    for name, results in files.items():
        cpu, versions = results["machine"]["cpu"], results["machine"]["versions"]
        gpu = "; ".join(sorted({result["gpu"] for result in _timed_cases(results).values()}))
        software = ", ".join(f"{package} {version}" for package, version in versions.items())
        yield f"[{name}](results/{name}.json)", gpu, cpu, software


def cases_table(files, file, suites):
    """Every case of the comma-separated suites, on one machine."""
    by_suite = files[file]["suites"]
    cases = {case: r for suite in suites.split(",") for case, r in by_suite[suite].items()}
    cards = {result["gpu"] for result in cases.values()}
    yield _machine_name(files[file], *cards), OURS, "compared with", "target"
    for case, result in cases.items():
        label = f"{case} ({_card_name(result['gpu'])})" if len(cards) > 1 else case
        yield label, _our_cell(result), _peers_cell(result), _target_cell(result)


def figures_table(files, file, suite):
    """The figures of a suite that reduces many calls to a few."""
    results = files[file]["suites"][suite].values()
    kind = "projected" if suite == "projections" else "measured"
    yield _machine_name(files[file], *(result["gpu"] for result in results)), kind, "target"
    for row in (row for result in results for row in result["figures"]):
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
                machine = _machine_name(results, result["gpu"])
                yield case, machine, "; ".join(filter(faults.get, faults))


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


def auto_table(files, file):
    """A row for each data set. A cell has our excess loss, and both libraries' seconds."""
    results = files[file]["suites"]["auto"].items()
    by_peer = {name: result["sets"] for name, result in results if "sets" in result}
    yield "data", *by_peer
    for data in dict.fromkeys(data for sets in by_peer.values() for data in sets):
        row = (sets.get(data) for sets in by_peer.values())
        cells = (
            f"{_excess_loss(r)}; {r['seconds']:.1f} s, {r['peer_seconds']:.1f} s" if r else ""
            for r in row
        )
        yield data, *cells


_TABLES = {
    "auto": auto_table,
    "summary": summary_table,
    "machines": machines_table,
    "table": cases_table,
    "figures": figures_table,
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
    names = (name for name in cases if re.match(pattern, name) and ("CPU" in name) == is_cpu)
    selected = map(cases.get, names)
    ratios = [fastest_peer(result)[1] / result["seconds"][OURS] for result in selected]
    ratios = sorted(filter(math.isfinite, ratios))
    return " to ".join(dict.fromkeys(map(_format_ratio, ratios[:1] + ratios[-1:])))


def _machine_name(results, *gpus):
    cores = results["machine"]["cpu"].split()[0]
    cards = " or ".join(sorted({_card_name(gpu) for gpu in gpus if gpu != "none"}))
    return f"{cores} cores" + (f", {cards}" if cards else "")


def _card_name(gpu):
    """Shorten a name such as "NVIDIA H100 80GB HBM3"."""
    return gpu.split()[1]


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
    axes = figure.add_subplot(
        xscale="log", xlim=(0.5, 2e3), xlabel="times as fast as the best peer"
    )
    for label, case in _CHART_CASES.items():
        (peer, theirs), ours = fastest_peer(cases[case]), cases[case]["seconds"][OURS]
        colour = "C0" if "CPU only" in label else "C1"
        axes.barh(label, theirs / ours - 1, left=1, color=colour)
        times = f"{format_seconds(ours)} against {format_seconds(theirs)}"
        axes.text(1.05 * max(theirs / ours, 1), label, f"{times}: {peer}", va="center", size=9)
    axes.set_xticks([1, 10, 100], ["1x", "10x", "100x"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    gpus = (cases[case]["gpu"] for case in _CHART_CASES.values())
    axes.set_title(f"breakeven on {_machine_name(results, *gpus)}", loc="left")
    save_figure(figure, path)


def save_figure(figure, path):
    """Save a figure with no date or random IDs, so that the same results give the same file."""
    import matplotlib as mpl

    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "breakeven"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main()
