"""A machine on which every subprocess finds stand-ins for jax, libtpu and MaxText, and pip finds no registry."""

import json
import os
import zipfile
from pathlib import Path

HERE = Path(__file__).parent
NEW = "0.0.53.3"
OLD = "0.0.42.1"
_CHANGE_NUMBERS = {NEW: "1038968578"}


def _metadata(name, version):
    folder = f"{name}-{version}.dist-info"
    return {
        f"{folder}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{folder}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{folder}/RECORD": "",
    }


def _libtpu_files(version):
    library = f"scripted libtpu\0{version}\0{_CHANGE_NUMBERS.get(version, '')}\0"
    return {"libtpu/libtpu.so": library, **_metadata("libtpu", version)}


def _write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class ScriptedMachine:
    """Its cache starts with no libtpu, and with no answers."""

    def __init__(self, folder, monkeypatch):
        self.cache = folder / "cache"
        self._wheels = folder / "wheels"
        self._logs = folder / "logs"
        self._wheels.mkdir()
        self._logs.mkdir()

        site = folder / "site"
        stand_ins = {
            "jax/__init__.py": (HERE / "fake_jax.py").read_text(),
            "numpy/__init__.py": (HERE / "fake_numpy.py").read_text(),
            "sitecustomize.py": (HERE / "log_pip.py").read_text(),
            "maxtext/trainers/pre_train/train_compile.py": (HERE / "fake_train_compile.py").read_text(),
        }
        _write(site, stand_ins | _metadata("maxtext", "0.2.5"))

        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        monkeypatch.setenv("SCRIPTED_LOGS", str(self._logs))
        monkeypatch.setenv("SLICEBENCH_CACHE", str(self.cache))
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("PIP_FIND_LINKS", str(self._wheels))
        monkeypatch.delenv("TPU_LIBRARY_PATH", raising=False)

    def library(self, version):
        return self.cache / "libtpu" / version / "libtpu/libtpu.so"

    def install(self, version):
        """Puts a libtpu into the cache, as an earlier command would have."""
        _write(self.cache / "libtpu" / version, _libtpu_files(version))

    def publish(self, version):
        """Puts a wheel of libtpu where pip finds it."""
        with zipfile.ZipFile(self._wheels / f"libtpu-{version}-py3-none-any.whl", "w") as wheel:
            for name, text in _libtpu_files(version).items():
                wheel.writestr(name, text)

    def compiler_requests(self):
        """Returns the topology, options, argv and variables of each load of libtpu so far."""
        return self._read("compiler")

    def pip_runs(self):
        """Returns the argv and variables of each start of pip so far."""
        return self._read("pip")

    def _read(self, name):
        log = self._logs / name
        if not log.exists():
            return []
        return [json.loads(line) for line in log.read_text().splitlines()]
