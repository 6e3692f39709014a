"""The choice of device, and what this process's earlier calls bear on it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from breakeven.cuda.cupy_api import is_out_of_memory
from breakeven.cuda.gpu import GpuUnavailableError, started_gpu, why_no_gpu
from breakeven.cuda.nvml import Specs
from breakeven.planner import traffic
from breakeven.planner.job import START_UP, Forecast, Job, forecast
from breakeven.planner.machine import Machine, cpu_machine, gpu_machine, imagined_machine
from breakeven.planner.wording import why
from breakeven.planner.work import DataProfile
from breakeven.utils.config import check_device, gpu_index, settings
from breakeven.utils.units import format_seconds

# Less than this is not worth a warning.
NOTICEABLE_SECONDS = 1.0


@dataclass
class History:
    has_run: bool = False
    # What the GPU would have saved since it last ran, had its start-up been paid.
    forgone_seconds: float = 0.0
    # Calls too short to look at the GPU for, each with its seconds on the CPU.
    unweighed: list[tuple[Job, float]] = field(default_factory=list)
    # Of all such calls, weighed since or not: once they pass the start-up, every call looks.
    short_seconds: float = 0.0
    fault: str | None = None
    warned_of: set[str] = field(default_factory=set)

    def record(self, job: Job, choice: "Choice", measured: float) -> None:
        """A call that ended sooner than planned, as by early stopping, had less to save."""
        self.has_run, seconds = True, min(choice.cpu.warm_seconds, measured)
        if choice.device != "cpu":
            self.forgone_seconds = 0.0
        elif choice.request == "auto" and choice.gpu:
            self.forgone_seconds += max(seconds - choice.gpu.warm_seconds, 0)
        elif choice.request == "auto" and not choice.obstacle:
            self.unweighed.append((job, seconds))
            self.short_seconds += seconds

    def weigh(self, gpu: Machine) -> None:
        calls, self.unweighed = self.unweighed, []
        for job, seconds in calls:
            self.forgone_seconds += max(seconds - forecast(job, gpu, []).warm_seconds, 0)

    def note_fault(self, cause: str) -> None:
        """A full GPU may have room later. A broken one is not tried again."""
        if not is_out_of_memory(cause):
            self.fault = cause


history = History()


class Choice(NamedTuple):
    request: str
    device: str
    cpu: Forecast
    gpu: Forecast | None = None
    obstacle: str | None = None  # why the GPU cannot be used
    forgone_seconds: float = 0.0

    @property
    def expected(self) -> Forecast:
        """On the chosen device."""
        return self.gpu if self.gpu and self.device != "cpu" else self.cpu

    @property
    def reason(self) -> str:
        if self.request != "auto":
            return f"device={self.request!r} was asked for."
        if self.obstacle:
            return f"{self.obstacle.partition('. ')[0]}."
        if self.gpu is None:
            seconds = format_seconds(self.cpu.warm_seconds)
            return f"the work should take {seconds}, which is less than the GPU's start-up."
        return why(self.device != "cpu", self.cpu, self.gpu, self.forgone_seconds)


def requested_device(device: str) -> str:
    """An estimator's own `device`, or the configured one if that is "auto"."""
    return settings().device if check_device(device) == "auto" else device


def chosen_gpu(device: str, data: DataProfile) -> int | None:
    """The GPU that was named, else the one that holds the data; None means the current one."""
    return data.gpu_index if gpu_index(device) is None else gpu_index(device)


def choose(job: Job, request: str, must_compare: bool = False) -> Choice:
    first_call = [traffic.FIRST_CALL(not history.has_run)]
    cpu, is_forced = forecast(job, cpu_machine(), first_call), request.startswith("cuda")
    if obstacle := why_no_gpu() or (None if is_forced else history.fault):
        if is_forced:
            raise GpuUnavailableError(obstacle)
        return Choice(request, "cpu", cpu, obstacle=obstacle)
    if request == "cpu" and cpu.seconds < NOTICEABLE_SECONDS and not must_compare:
        return Choice(request, "cpu", cpu)
    index = chosen_gpu(request, job.data)
    try:
        started = started_gpu(index)
        waking = traffic.waking_the_gpu(started is not None or job.data.gpu_index is not None)
        at_stake = cpu.warm_seconds + history.short_seconds
        # Even asking the driver about a sleeping GPU can take seconds.
        if not (is_forced or must_compare) and at_stake < cpu.machine.seconds(waking):
            return Choice(request, "cpu", cpu)
        machine = gpu_machine(index)
    except RuntimeError as error:  # A lost GPU cannot say how much memory it has.
        obstacle = f"the GPU is lost ({str(error).strip()})"
        if is_forced:
            raise GpuUnavailableError(obstacle) from error
        return Choice(request, "cpu", cpu, obstacle=obstacle)
    history.weigh(machine)
    libraries = traffic.LIBRARIES(not (started and started.is_warm))
    gpu = forecast(job, machine, [*first_call, *waking, libraries])
    return compared(request, cpu, gpu, history.forgone_seconds)


def choose_with(card: Specs, job: Job, request: str) -> Choice:
    """As `choose` would in a new process, if this host had that GPU."""
    cpu = forecast(job, cpu_machine(), [traffic.FIRST_CALL(1)])
    gpu = forecast(job, imagined_machine(card), [step(1) for step in traffic.START_UP_STEPS])
    return compared(request, cpu, gpu, 0)


def is_gpu_faster(cpu: Forecast, gpu: Forecast, forgone_seconds: float) -> bool:
    """Start-up that earlier calls would have repaid no longer counts.

    So a loop of small jobs loses at most one start-up to a choice made with hindsight.
    """
    extra_start_up = max(gpu.phases[START_UP] - cpu.phases[START_UP], 0)
    return gpu.seconds - min(forgone_seconds, extra_start_up) < cpu.seconds


def compared(request: str, cpu: Forecast, gpu: Forecast, forgone_seconds: float) -> Choice:
    device = request
    if request == "auto":
        device = "cuda" if is_gpu_faster(cpu, gpu, forgone_seconds) else "cpu"
    return Choice(request, device, cpu, gpu, None, forgone_seconds)
