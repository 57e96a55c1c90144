"""Work out the seconds of one step from its work and the efficiencies."""

import math
from dataclasses import dataclass

from benchmarks.cost_model.efficiencies import Efficiencies
from benchmarks.cost_model.network import NOTHING, Transfer
from benchmarks.cost_model.step_work import Work


@dataclass(frozen=True)
class StepTime:
    """These parts add up to the step. A transfer counts only for the time that compute waits on it."""

    compute: float
    memory_traffic: float
    tensor: float
    context: float
    expert: float
    fsdp: float
    data: float
    pipeline_transfers: float
    pipeline_bubble: float
    cross_slice: float
    host_offload: float
    stragglers: float

    @property
    def total(self) -> float:
        return float(sum(vars(self).values()))


def _duration(transfer: Transfer, achieved: Efficiencies) -> float:
    if transfer is NOTHING:
        return 0.0
    link_s, network_s, cards, hosts, latency_s = transfer
    if hosts > achieved.rail_hosts:
        cards = max(1.0, cards * achieved.rail_hosts / hosts)
    return max(link_s / achieved.link, network_s / (cards * achieved.network)) + latency_s


def _exposed(duration: float, overlap: float, window: float) -> float:
    """Return what is left of `duration` when up to the share `overlap` of it hides behind `window` seconds of work."""
    hidden = duration * overlap
    return duration - (hidden if hidden < window else window)


def step_time_of(work: Work, achieved: Efficiencies) -> StepTime:
    """Return how long `work` takes at these efficiencies."""
    speedup = 1 + (work.speedup - 1) * achieved.low_precision
    dense = work.dense_s * (1 + achieved.half_rate_depth / work.dense_depth)
    experts = work.expert_s * (1 + achieved.half_rate_depth / work.expert_depth) / achieved.experts
    products = (dense + experts) / speedup + work.unquantized_s
    attention = work.attention_s + work.softmax_s * (1 / achieved.attention - 1)
    compute = (products + attention) / achieved.matmul
    traffic = _exposed(work.traffic_s / achieved.hbm, achieved.fusion, compute)
    traffic += work.sorting_s / achieved.sorting
    busy = compute + traffic

    overlap = achieved.activation_overlap
    tensor = _exposed(_duration(work.tensor, achieved), overlap, busy)
    context = _exposed(_duration(work.context, achieved), overlap, busy)
    expert = _exposed(_duration(work.expert, achieved), overlap, busy)
    sends = _exposed(_duration(work.pipeline, achieved), overlap, busy)
    slice_sends = _exposed(work.pipeline_slices_s / achieved.network, overlap, busy)
    stage = busy + tensor + context + expert + sends + slice_sends

    overlap = achieved.weight_overlap
    fsdp_window = busy * work.fsdp_window
    data_window = busy * work.data_window
    fsdp = _exposed(sum([_duration(transfer, achieved) for transfer in work.fsdp]), overlap, fsdp_window)
    data = _exposed(sum([_duration(transfer, achieved) for transfer in work.data]), overlap, data_window)
    slices = _exposed(work.fsdp_slices_s / achieved.network, overlap, fsdp_window + fsdp)
    slices += _exposed(work.data_slices_s / achieved.network, overlap, data_window + data)
    offload = _exposed(work.offload_s, overlap, stage + fsdp) + work.state_offload_s

    update = work.update_s / achieved.hbm
    bubble = stage * work.bubble
    without_stragglers = stage + bubble + update + fsdp + data + slices + offload
    stragglers = without_stragglers * (achieved.lockstep ** -math.log2(work.hosts) - 1)
    return StepTime(
        compute=compute,
        memory_traffic=traffic + update,
        tensor=tensor,
        context=context,
        expert=expert,
        fsdp=fsdp,
        data=data,
        pipeline_transfers=sends,
        pipeline_bubble=bubble,
        cross_slice=slices + slice_sends,
        host_offload=offload,
        stragglers=stragglers,
    )
