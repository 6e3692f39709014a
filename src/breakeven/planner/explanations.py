"""The sentences in which plans, reports and warnings explain cost estimates."""

from collections import defaultdict
from itertools import chain

from breakeven.planner.job import START_UP, CostEstimate
from breakeven.planner.work import Bound, Operation
from breakeven.utils.units import format_bytes, format_seconds


def describe_choice(uses_gpu: bool, cpu: CostEstimate, gpu: CostEstimate, savings: float) -> str:
    """Say why one device is better than the other, as the end of a sentence.

    `savings` is the time that a started GPU would have saved in earlier calls.
    """
    if not gpu.fits_in_memory:
        needed, free = format_bytes(gpu.min_bytes), format_bytes(gpu.machine.capacity)
        return f"the GPU would need {needed} of memory, and has {free} free."
    on_cpu, on_gpu = format_seconds(cpu.seconds), format_seconds(gpu.seconds)
    if uses_gpu and gpu.seconds < cpu.seconds:
        return f"the GPU should take {on_gpu}, and the CPU {on_cpu}."
    if uses_gpu:
        saved = format_seconds(savings)
        return f"the GPU would have saved earlier calls {saved}, which repays its start-up."
    return f"the CPU should take {on_cpu}, and the GPU {on_gpu}: {_why_gpu_is_slower(cpu, gpu)}."


def describe_bottleneck(estimate: CostEstimate) -> str:
    """Name the operation that takes most time, and the resource that limits it."""
    machine, seconds = estimate.machine, defaultdict[Operation, float](float)
    start_up, total = estimate.phases[START_UP], sum(estimate.phases.values())
    place = "On the GPU" if machine.is_gpu else "On the CPU"
    if 2 * start_up > total:
        return f"{place}, {start_up / total:.0%} of the time is start-up, which is paid once."
    for amount in chain(*estimate.amounts.values()):
        seconds[amount.operation] += machine.seconds([amount])
    slowest = max(seconds, key=seconds.__getitem__)
    if machine.is_gpu and slowest.bound:
        resource = slowest.bound.value
    elif slowest.parallel and machine.threads > 1:
        resource = f"the speed of {machine.threads} CPU threads"
    else:
        resource = "the speed of one CPU thread"
    fraction = seconds[slowest] / total
    return f"{place}, {fraction:.0%} of the time goes to {slowest.name}, set by {resource}."


def _why_gpu_is_slower(cpu: CostEstimate, gpu: CostEstimate) -> str:
    if gpu.warm_seconds < cpu.warm_seconds:
        extra = format_seconds(gpu.phases[START_UP] - cpu.phases[START_UP])
        return f"{extra} of that is start-up, which is paid once"
    copies = (a for a in chain(*gpu.amounts.values()) if a.operation.bound == Bound.BUS)
    if gpu.machine.seconds(copies) > gpu.warm_seconds - cpu.warm_seconds:
        return "there is too little work to repay moving the data"
    return "there is too little work to keep it busy"
