"""What `train` and `tune` share: reading examples, and fitting and saving the final model."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from breakeven.auto.examples import Examples
from breakeven.auto.families import Family
from breakeven.auto.model import TableModel
from breakeven.auto.reading import csv_files, whole, whole_features
from breakeven.auto.target import Task, read_target
from breakeven.auto.verbatim import labels
from breakeven.cli import summary
from breakeven.cli.options import open_table
from breakeven.cli.output import check_destination, writing
from breakeven.cli.scheduler import on_cluster
from breakeven.cli.terminal import in_options, show, show_written
from breakeven.cuda.gpu import start_named_gpu
from breakeven.data.files.csv.layout import MOST_COLUMNS
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.csv.totals import data_rows
from breakeven.planner.report import timing
from breakeven.storage.files import save
from breakeven.utils.config import config
from breakeven.utils.units import format_seconds


class Learning:
    """One run of either command, timed step by step."""

    def __init__(self, file: Path, output: Path, reading: CsvOptions) -> None:
        self._table, self._reading, self._output = open_table(file, reading), reading, output
        check_destination(output, None, file)
        self.seconds: dict[str, float] = {}

    @contextmanager
    def on(self, device: str, scheduler: str | None) -> Iterator[None]:
        """The model keeps "auto", since it may predict on another machine."""
        with config(device=device), on_cluster(scheduler), redirect_stdout(sys.stderr):
            if device.startswith("cuda") and not scheduler:
                with self.step("start the GPU"):
                    start_named_gpu(device)
            yield

    def step(self, name: str) -> AbstractContextManager[None]:
        return timing(self.seconds, name)

    def examples(
        self, target: str, task: Task | None, drop: list[str] | None, family: Family
    ) -> Examples:
        features, text = self._table.drop([target, *(drop or ())]), self._reading.text
        origin, n_columns = self._table._source.origin, len(features.columns)
        if not n_columns:
            raise ValueError(f"{origin} has no column to learn {target!r} from.")
        if n_columns > MOST_COLUMNS:
            raise ValueError(f"{origin} has {n_columns:,} columns; the limit is {MOST_COLUMNS:,}.")
        with self.step("read"):
            if task == Task.regression:
                given = whole(self._table.select(target))[0]
            else:
                given = labels(self._table, target, may_be_mixed=task == Task.classification)
            found = read_target(given, target, task, target in text)
            values = whole_features(features, self._reading)
            if not csv_files(self._table):  # CSV's reader has left out any totals.
                rows = data_rows(values.values.add_column(0, target, given), origin)
                if len(given[rows]) < len(given):
                    found = read_target(given[rows], target, task, target in text)
                    values = values._replace(values=values.values[rows])
        with self.step("encode"):
            return Examples.of(values, found, family, text)

    def finish(
        self, examples: Examples, parameters: Mapping[str, Any], scores: dict[str, float]
    ) -> TableModel:
        with self.step("fit on all rows"):
            model = examples.fit(parameters, scores)
        with self.step("save"), writing(self._output) as draft:
            save(model, draft)
        return model

    def facts(self, model: TableModel) -> dict[str, Any]:
        return summary.facts(model) | {"seconds": self.seconds, "output": str(self._output)}

    def show_ending(self, model: TableModel, *others_written: Path | None) -> None:
        summary.show_features(summary.facts(model))
        report, rows = model.estimator_.report_, []
        for name, seconds in {**self.seconds, "total": sum(self.seconds.values())}.items():
            rows.append([name, format_seconds(seconds)])
            if name == "fit on all rows":
                phases = report.phases.items()
                rows += [[f"  {own}", format_seconds(part)] for own, part in phases if part > 0]
        show(in_options(f"Ran on {report.device}: {report.reason}"), rows)
        show_written(self._output, *others_written)
