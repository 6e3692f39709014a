"""The choice between the CPU and the GPU for one call.

The faster estimate wins, with one complication: starting the GPU takes a second or more, once per
process. No small call repays that alone, but a loop of them may. This is the ski rental problem,
and it has the usual answer: stay on the CPU until the time that the GPU would have saved adds up
to its start-up, and then start it. If start-up takes 1 s and each call would save 0.15 s, six calls
run on the CPU and the seventh starts the GPU. A loop therefore loses at most one start-up against
a choice made with hindsight.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from breakeven.cuda.cupy_api import is_out_of_memory
from breakeven.cuda.errors import GpuUnavailableError
from breakeven.cuda.gpu import started_gpu, why_no_gpu
from breakeven.cuda.nvml import GpuSpecs
from breakeven.planner import overheads
from breakeven.planner.explanations import describe_choice
from breakeven.planner.job import START_UP, CostEstimate, Job, estimate_cost
from breakeven.planner.machine import Machine, cpu_machine, gpu_machine, hypothetical_machine
from breakeven.planner.work import DataSummary
from breakeven.utils.config import check_device, is_gpu_list, listed_gpus, settings
from breakeven.utils.units import format_seconds

# A forced device that loses less time than this is not worth a warning.
NOTICEABLE_SECONDS = 1.0


class DeviceChoice(NamedTuple):
    """The device that a call will run on, with the estimates behind that choice."""

    request: str  # This is what the user asked for, such as "auto" or "cuda:1".
    device: str
    cpu: CostEstimate
    gpu: CostEstimate | None = None  # It is None if the GPU is unusable, or not worth querying.
    no_gpu_reason: str | None = None
    missed_savings: float = 0.0  # See `CallHistory`.

    @property
    def estimate(self) -> CostEstimate:
        """The estimate for the chosen device."""
        return self.gpu if self.gpu and self.device != "cpu" else self.cpu

    @property
    def reason(self) -> str:
        """The reason for the choice, as the end of a sentence."""
        if self.request != "auto":
            return f"device={self.request!r} was asked for."
        if self.no_gpu_reason:
            return f"{self.no_gpu_reason.partition('. ')[0]}."
        if self.gpu is None:
            seconds = format_seconds(self.cpu.warm_seconds)
            return f"the work should take {seconds}, which is less than the GPU's start-up."
        return describe_choice(self.device != "cpu", self.cpu, self.gpu, self.missed_savings)


@dataclass
class CallHistory:
    """What this process's earlier calls mean for the next choice of device.

    Attributes
    ----------
    has_run
        Whether any call has run, and so has paid for loading compiled code.
    missed_savings
        The seconds that a started GPU would have saved since the GPU last ran.
    short_calls
        The calls that were too short to query the GPU for, with their seconds on the CPU. They
        are not yet part of `missed_savings`.
    short_seconds
        The time of all short calls so far. Once it passes the start-up, every call queries the GPU.
    gpu_fault
        Why the GPU failed, if it did. "auto" then avoids it.
    warned_devices
        The devices that the user was warned against forcing.
    """

    has_run: bool = False
    missed_savings: float = 0.0
    short_calls: list[tuple[Job, float]] = field(default_factory=list)
    short_seconds: float = 0.0
    gpu_fault: str | None = None
    warned_devices: set[str] = field(default_factory=set)

    def record(self, job: Job, choice: DeviceChoice, measured_seconds: float) -> None:
        """Add a finished call."""
        # A call that ended sooner than planned, as by early stopping, had less to save.
        self.has_run, seconds = True, min(choice.cpu.warm_seconds, measured_seconds)
        if choice.device != "cpu":
            self.missed_savings = 0.0
        elif choice.request == "auto" and choice.gpu:
            self.missed_savings += max(seconds - choice.gpu.warm_seconds, 0)
        elif choice.request == "auto" and not choice.no_gpu_reason:
            self.short_calls.append((job, seconds))
            self.short_seconds += seconds

    def settle_short_calls(self, gpu: Machine) -> None:
        """Add what the GPU would have saved on the short calls, now that it has been queried."""
        calls, self.short_calls = self.short_calls, []
        for job, seconds in calls:
            self.missed_savings += max(seconds - estimate_cost(job, gpu, []).warm_seconds, 0)

    def record_fault(self, cause: str) -> None:
        """Remember a broken GPU. One that only ran out of memory is tried again."""
        if not is_out_of_memory(cause):
            self.gpu_fault = cause


history = CallHistory()


def requested_device(device: str) -> str:
    """Resolve an estimator's `device`: "auto" defers to the one that `config` sets."""
    request = settings().device if check_device(device) == "auto" else device
    return (settings().assigned_gpu or request) if is_gpu_list(request) else request


def chosen_gpu(device: str, data: DataSummary) -> int | None:
    """Give the data's GPU if `device` allows it, or else the first listed. None is the current."""
    listed = listed_gpus(device)
    return data.gpu_index if not listed or data.gpu_index in listed else listed[0]


def choose_device(job: Job, request: str, must_compare: bool = False) -> DeviceChoice:
    """Choose the device for a call that is about to run.

    A call that is too short for the GPU to matter gets no estimate for it, unless `must_compare`
    is set. Raises `GpuUnavailableError` if the request names a GPU that cannot be used.
    """
    first_call = [overheads.FIRST_CALL(not history.has_run)]
    cpu = estimate_cost(job, cpu_machine(), first_call)
    needs_gpu = request.startswith("cuda")
    if reason := why_no_gpu() or (None if needs_gpu else history.gpu_fault):
        if needs_gpu:
            raise GpuUnavailableError(reason)
        return DeviceChoice(request, "cpu", cpu, no_gpu_reason=reason)
    if request == "cpu" and cpu.seconds < NOTICEABLE_SECONDS and not must_compare:
        return DeviceChoice(request, "cpu", cpu)
    index = chosen_gpu(request, job.data)
    try:
        started = started_gpu(index)
        start_up = overheads.gpu_start_up(started is not None or job.data.gpu_index is not None)
        max_savings = cpu.warm_seconds + history.short_seconds
        # Even querying an idle GPU can take the driver seconds, so short calls do not.
        if not (needs_gpu or must_compare) and max_savings < cpu.machine.seconds(start_up):
            return DeviceChoice(request, "cpu", cpu)
        machine = gpu_machine(index)
    except RuntimeError as error:  # A lost GPU cannot report its free memory.
        reason = f"the GPU is lost ({str(error).strip()})"
        if needs_gpu:
            raise GpuUnavailableError(reason) from error
        return DeviceChoice(request, "cpu", cpu, no_gpu_reason=reason)
    history.settle_short_calls(machine)
    libraries = overheads.GPU_LIBRARIES(not (started and started.is_warm))
    gpu = estimate_cost(job, machine, [*first_call, *start_up, libraries])
    return choose_between(request, cpu, gpu, history.missed_savings)


def choose_hypothetically(job: Job, request: str, card: GpuSpecs) -> DeviceChoice:
    """Choose as a new process would, if this host had that GPU."""
    start_up = [step(1) for step in overheads.START_UP_STEPS]
    cpu = estimate_cost(job, cpu_machine(), [overheads.FIRST_CALL(1)])
    return choose_between(request, cpu, estimate_cost(job, hypothetical_machine(card), start_up))


def choose_between(
    request: str, cpu: CostEstimate, gpu: CostEstimate, missed_savings: float = 0.0
) -> DeviceChoice:
    """Take the requested device, or under "auto" the faster one."""
    faster = "cuda" if is_gpu_faster(cpu, gpu, missed_savings) else "cpu"
    device = faster if request == "auto" else request
    return DeviceChoice(request, device, cpu, gpu, missed_savings=missed_savings)


def is_gpu_faster(cpu: CostEstimate, gpu: CostEstimate, missed_savings: float) -> bool:
    """Compare the estimates, leaving out as much start-up as earlier calls would have repaid."""
    extra_start_up = max(gpu.phases[START_UP] - cpu.phases[START_UP], 0)
    return gpu.seconds - min(missed_savings, extra_start_up) < cpu.seconds
