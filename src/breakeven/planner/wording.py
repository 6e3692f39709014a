"""Forecasts in a sentence."""

from collections import Counter

from breakeven.planner.job import START_UP, Forecast
from breakeven.planner.work import Limit, Operation
from breakeven.utils.units import format_bytes, format_seconds


def why(uses_gpu: bool, cpu: Forecast, gpu: Forecast, forgone_seconds: float) -> str:
    if not gpu.fits:
        needed, free = format_bytes(gpu.least_bytes), format_bytes(gpu.machine.capacity)
        return f"the GPU would need {needed} of memory, and has {free} free."
    on_cpu, on_gpu = format_seconds(cpu.seconds), format_seconds(gpu.seconds)
    if uses_gpu and gpu.seconds < cpu.seconds:
        return f"the GPU should take {on_gpu}, and the CPU {on_cpu}."
    if uses_gpu:
        saved = format_seconds(forgone_seconds)
        return f"the GPU would have saved earlier calls {saved}, which repays its start-up."
    return f"the CPU should take {on_cpu}, and the GPU {on_gpu}: {_handicap(cpu, gpu)}."


def bottleneck(forecast: Forecast) -> str:
    machine, by_operation = forecast.machine, Counter[Operation]()
    for amounts in forecast.amounts.values():
        for amount in amounts:
            by_operation[amount[0]] += machine.seconds([amount])  # type: ignore[assignment]
    start_up, total = forecast.phases[START_UP], sum(forecast.phases.values())
    place = "On the GPU" if machine.is_gpu else "On the CPU"
    if 2 * start_up > total:
        return f"{place}, {start_up / total:.0%} of the time is start-up, which is paid once."
    [(operation, seconds)] = by_operation.most_common(1)
    if machine.is_gpu and operation.limit:
        limit = operation.limit.value
    elif operation.shared and machine.threads > 1:
        limit = f"the speed of {machine.threads} CPU threads"
    else:
        limit = "the speed of one CPU thread"
    return f"{place}, {seconds / total:.0%} of the time goes to {operation.name}, set by {limit}."


def _handicap(cpu: Forecast, gpu: Forecast) -> str:
    if gpu.warm_seconds < cpu.warm_seconds:
        extra = format_seconds(gpu.phases[START_UP] - cpu.phases[START_UP])
        return f"{extra} of that is start-up, which is paid once"
    amounts = (amount for own in gpu.amounts.values() for amount in own)
    crossing = gpu.machine.seconds(amount for amount in amounts if amount[0].limit == Limit.BUS)
    if crossing > gpu.warm_seconds - cpu.warm_seconds:
        return "there is too little work to repay moving the data"
    return "there is too little work to keep it busy"
