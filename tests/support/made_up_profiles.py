"""Writes profiles in the shapes that TPUs and GPUs give them. The bytes are made by hand, apart from our reader.

Times are in microseconds. An event is (name, start, duration), and may have a dictionary of stats as a fourth item.
"""

from benchmarks.store.artifact import Artifact

PROGRAM_ID = 2**63 + 5
PROGRAM = f"jit_train_step({PROGRAM_ID})"


def varint(number):
    number %= 2**64
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


class Plane:
    def __init__(self, name, **stats):
        self.name, self.stats, self.lines = name, stats, []
        self.kinds, self.kind_stats, self.stat_kinds = {}, {}, {}

    def kind(self, name, stats=None, display_name=""):
        if stats:
            self.kind_stats[name] = field(4, display_name) + self._stats(5, stats)
        return self.kinds.setdefault(name, len(self.kinds) + 1)

    def line(self, name, events, timestamp_ns=0):
        encoded = b"".join(self._event(*event) for event in events)
        self.lines.append(field(1, len(self.lines) + 1) + field(2, name) + field(3, timestamp_ns) + encoded)
        return self

    def __bytes__(self):
        body = field(2, self.name) + self._stats(6, self.stats) + b"".join(field(3, line) for line in self.lines)
        for name, key in self.kinds.items():
            body += field(4, field(1, key) + field(2, field(1, key) + field(2, name) + self.kind_stats.get(name, b"")))
        for name, key in self.stat_kinds.items():
            body += field(5, field(1, key) + field(2, field(1, key) + field(2, name)))
        return field(1, body)

    def _event(self, name, start, duration, stats=None):
        start_ps = round(start * 1e6)
        times = field(1, self.kind(name)) + field(2, start_ps)
        if duration:  # A 0 is left out, as real writers do.
            times += field(3, round((start + duration) * 1e6) - start_ps)
        return field(4, times + self._stats(4, stats or {}))

    def _stats(self, number, stats):
        return b"".join(
            field(number, field(1, self._stat_kind(name)) + self._value(value)) for name, value in stats.items()
        )

    def _value(self, value):
        if isinstance(value, str):
            return field(7, self._stat_kind(value))
        if isinstance(value, bytes):
            return field(6, value)
        return field(4 if value < 2**63 else 3, value)

    def _stat_kind(self, name):
        return self.stat_kinds.setdefault(name, len(self.stat_kinds) + 1)


def space(*planes):
    return b"".join(map(bytes, planes))


def tpu_plane(ops, runs=(), number=0, **stats):
    """Each op is (name, category, start, duration), and may have its path as a fifth item."""
    plane = Plane(f"/device:TPU:{number}", device_type_string="TPU v6 Lite", **stats)
    symbols = {}
    events = []
    for name, category, start, duration, *path in ops:
        text = f"%{name} = f32[8,128]{{1,0:T(8,128)}} op()"
        symbol = symbols.setdefault(name, len(symbols) + 1)
        own_stats = {"hlo_category": category, "program_id": PROGRAM_ID, "symbol_id": symbol}
        if path:
            own_stats["tf_op"] = f"{path[0]}:"
        plane.kind(text, own_stats, name)
        events.append((text, start, duration))
    return plane.line("XLA Modules", [(PROGRAM, *run) for run in runs]).line("XLA Ops", events)


def host_plane(events):
    return Plane("/host:CPU").line("python", events)


def training_profile(matmul=500, other_compute=200, collectives=100, transfers=50, input=100, idle=50, steps=4):
    """A TPU's profile whose steps have just these parts. Its ops lie in a loop, as those of scanned layers do."""
    busy = matmul + other_compute + collectives + transfers
    ops, runs, host = [], [], []
    for step in range(steps):
        start = step * (busy + input + idle)
        host += [("train", start, input + busy, {"step_num": step}), ("$data.py:7 load_next_batch", start, input)]
        at = start + input
        host.append(("PjitFunction(train_step)", at, 1))
        runs.append((at, busy))
        ops.append(("while.1", "while", at, busy - transfers))
        for name, category, duration, path in (
            ("fusion.1", "convolution fusion", matmul, "jit(train_step)/jvp(mlp)/dot_general"),
            ("fusion.2", "loop fusion", other_compute, "jit(train_step)/transpose(jvp(attention))/mul"),
            ("all-gather.3", "all-gather", collectives, "jit(train_step)/jvp(mlp)/dot_general"),
            ("copy-done.4", "copy-done", transfers, "jit(train_step)/device_put"),
        ):
            ops.append((name, category, at, duration, path))
            at += duration
    return space(tpu_plane(ops, runs), host_plane(host))


def as_artifact(path, data, name="profile"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return Artifact(name=name, uri=str(path), size=path.stat().st_size)
