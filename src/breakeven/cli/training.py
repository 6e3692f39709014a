"""The steps that `train` and `tune` share: reading the data, and fitting and saving the model."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from breakeven.auto.examples import ColumnRoles, read_examples
from breakeven.auto.families import ModelFamily
from breakeven.auto.model import TableModel
from breakeven.auto.splits import Splitter
from breakeven.auto.training import Evaluation, TrainingTable
from breakeven.cli.options import use_scheduler
from breakeven.cli.output import atomic_output, check_destination
from breakeven.cli.summary import show_features, summarize
from breakeven.cli.terminal import reword, show_table, show_written
from breakeven.cuda.gpu import start_gpu
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.table import open_table
from breakeven.planner.report import time_phase
from breakeven.storage.files import save
from breakeven.utils.config import config, gpu_index
from breakeven.utils.units import format_seconds

_FINAL_FIT = "fit on all rows"


class TrainingRun:
    """One run of `train` or `tune`, which records the time of each step."""

    def __init__(self, file: Path, output: Path, csv_options: CsvOptions) -> None:
        self.started = time.perf_counter()
        self._table, self._csv_options = open_table(file, csv_options), csv_options
        check_destination(output, None, file)
        self._output = output
        self._seconds: dict[str, float] = {}

    @contextmanager
    def use_device(self, device: str, scheduler: str | None) -> Iterator[None]:
        """Run the block's fits on a device or a cluster.

        The device is set through `config`, so that the saved model keeps `device="auto"` and can
        predict on another machine. A verbose model prints to standard error, to keep JSON clean.
        """
        with config(device=device), use_scheduler(scheduler), redirect_stdout(sys.stderr):
            if device.startswith("cuda") and not scheduler:
                with self.time_step("start the GPU"):
                    start_gpu(gpu_index(device))
            yield

    def time_step(self, name: str) -> AbstractContextManager[None]:
        return time_phase(self._seconds, name)

    def read_examples(
        self, roles: ColumnRoles, family: ModelFamily
    ) -> tuple[TrainingTable, Splitter]:
        """Read the file, and encode it for a family of models."""
        with self.time_step("read"):
            features, target, splitter = read_examples(self._table, roles, self._csv_options)
        with self.time_step("encode"):
            text = self._csv_options.text
            return TrainingTable.from_table(features, target, family, text, roles.kept), splitter

    def fit_and_save(
        self, examples: TrainingTable, parameters: Mapping[str, Any], evaluation: Evaluation
    ) -> TableModel:
        """Fit on all rows, and save the model with the `evaluation` of earlier fits."""
        with self.time_step(_FINAL_FIT):
            model = examples.fit(parameters, evaluation)
        self.save(model)
        return model

    def save(self, model: TableModel) -> None:
        with self.time_step("save"), atomic_output(self._output) as temporary:
            save(model, temporary)

    def summarize(self, model: TableModel) -> dict[str, Any]:
        return summarize(model) | {"seconds": self._seconds, "output": str(self._output)}

    def show_results(self, model: TableModel, plot: Path | None = None) -> None:
        """Print the main features, the time of each step, and the files written."""
        show_features(summarize(model), max_features=10)
        report, rows = model.estimator_.report_, []
        for step, seconds in {**self._seconds, "total": sum(self._seconds.values())}.items():
            rows.append([step, format_seconds(seconds)])
            if step == _FINAL_FIT:
                phases = report.phases.items()
                rows += [[f"  {phase}", format_seconds(time)] for phase, time in phases if time > 0]
        show_table(reword(f"Ran on {report.device}: {report.reason}"), rows)
        show_written(self._output, plot)
