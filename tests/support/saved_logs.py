"""Made-up logs of MaxText, and the same logs as kubectl, Cloud Logging and MaxText's metrics file have them."""

import csv
import io
import json
import random
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

MARCH = datetime(2026, 3, 14, 9, 30, 0, 250_000, UTC).timestamp()
TOKENS_PER_DEVICE = 2 * 4096
RECIPE = {
    "name": "llama",
    "trainer": "maxtext",
    "accelerator": "v6e-16",
    "steps": 20,
    "params": {"per_device_batch_size": 2, "max_target_length": 4096, "dataset_type": "synthetic"},
}


@dataclass(frozen=True)
class Training:
    """One process of one run. Every run has the same losses, as with synthetic data."""

    seed: int = 0
    step_s: float = 4.0
    steps: range = range(20)
    start: float = MARCH
    name: str = "llama-a"
    host: int = 0
    devices: int = 16
    tokens: int = TOKENS_PER_DEVICE
    params: dict = field(default_factory=dict)
    has_start_up: bool = True
    last_lines: tuple = ()

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def pod(self):
        return f"{self.name}-slice-job-0-{self.host}-{self.seed:05}"

    def timed_steps(self):
        """Yield each step's number, seconds and time. A host sees each step end a little earlier or later."""
        pace = random.Random(self.seed)
        jitter = random.Random(f"{self.seed}/{self.host}")
        usual_s = self.step_s * pace.gauss(1, 0.002)
        end = self.start + 90
        seen_end = end
        for step in self.steps:
            end += 9.0 if step == self.steps[0] else usual_s * pace.gauss(1, 0.001)
            previous, seen_end = seen_end, end + jitter.uniform(0, 0.002)
            yield step, seen_end - previous, seen_end

    def entries(self):
        """Yield each line with its time."""
        if self.has_start_up:
            params = {"dataset_type": "DatasetType.SYNTHETIC", "per_device_batch_size": 2.0, "run_name": self.name}
            for name, value in (params | self.params).items():
                yield self.start, f"Config param {name}: {value}"
            yield self.start + 1, "System Information: Jax Version: 0.11.1"
            yield self.start + 2, f"Num_devices: {self.devices}, shape (1, {self.devices})"
        at = self.start
        for step, seconds, at in self.timed_steps():
            rates = f"TFLOP/s/device: {1600 / seconds:.3f}, Tokens/s/device: {self.tokens / seconds:.3f}"
            yield at, f"completed step: {step}, seconds: {seconds:.3f}, {rates}, total_weights: 1, loss: {loss(step)}"
        for number, line in enumerate(self.last_lines, start=1):
            yield at + number / 100, line


def loss(step):
    return f"{2 + 10 / (1 + step / 9):.3f}"


def stamp(at):
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f123Z")


def bare(*trainings):
    """Older MaxText prints its lines with no time."""
    return "".join(f"{line}\n" for training in trainings for _, line in training.entries())


def abseil(*trainings):
    lines = []
    for training in trainings:
        for at, line in training.entries():
            lines.append(f"I{datetime.fromtimestamp(at, UTC):%m%d %H:%M:%S.%f} 1404355 train.py:265] {line}\n")
    return "".join(lines)


def _interleaved(trainings):
    entries = [(at, line, training) for training in trainings for at, line in training.entries()]
    return sorted(entries, key=lambda entry: entry[0])


def kubectl(*trainings, prefix=True, timestamps=True):
    lines = []
    for at, line, training in _interleaved(trainings):
        words = [f"[pod/{training.pod}/jax-tpu]"] if prefix else []
        if timestamps:
            words.append(stamp(at))
        lines.append(" ".join([*words, line]) + "\n")
    return "".join(lines)


def cloud_entries(*trainings, payload="textPayload"):
    """Return the entries with the newest first, as Cloud Logging gives them."""
    entries = []
    for number, (at, line, training) in enumerate(_interleaved(trainings)):
        entry = {
            "insertId": f"id{number}",
            payload: line if payload == "textPayload" else {"message": line, "pid": "7"},
            "resource": {"type": "k8s_container", "labels": {"pod_name": training.pod, "container_name": "jax-tpu"}},
            "timestamp": stamp(at),
            "labels": {"k8s-pod/jobset_sigs_k8s_io/jobset-name": training.name},
        }
        entries.append(entry)
    return entries[::-1]


def cloud_json(*trainings, payload="textPayload"):
    return json.dumps(cloud_entries(*trainings, payload=payload), indent=2)


def json_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def cloud_csv(*trainings, delimiter=",", spell_time=str):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(["insertId", "receiveTimestamp", "resource.labels.pod_name", "textPayload", "timestamp"])
    for entry in cloud_entries(*trainings):
        pod = entry["resource"]["labels"]["pod_name"]
        writer.writerow([entry["insertId"], stamp(MARCH), pod, entry["textPayload"], spell_time(entry["timestamp"])])
    return text.getvalue()


def metrics_records(training):
    records = []
    for step, seconds, _ in training.timed_steps():
        record = {
            "learning/grad_norm": 0.5,
            "learning/loss": float(loss(step)) + 0.0001,
            "perf/step_time_seconds": seconds,
            "learning/current_learning_rate": 1.5e-05,
            "perf/per_device_tflops_per_sec": 1600 / seconds,
            "perf/per_device_tokens_per_sec": training.tokens / seconds,
            "step": float(step),
            "run_name": training.name,
        }
        records.append(record)
    return records


def metrics_file(training):
    return json_lines(metrics_records(training))
