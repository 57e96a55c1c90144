"""Find MaxText where the trainer runs, since only the pod knows which layout its image has.

These are the layouts in the history of https://github.com/AI-Hypercomputer/maxtext:

    maxtext-v0.2.0 and later       src/maxtext/trainers/pre_train/train.py
    tpu-recipes-v0.1.5             src/MaxText/train.py
    tpu-recipes-v0.1.1 to v0.1.4   MaxText/train.py
    tpu-recipes-v0.1.0 and before  MaxText/train.py, which imports its neighbours by bare names and so runs as a script
"""

from collections.abc import Sequence

from benchmarks.trainers.maxtext.options import BASE_CONFIG, OLD_MODULE

NOT_FOUND = "ModuleNotFoundError: MaxText was not found"
"""This has the form of Python's own error, by which a log's reader knows an error."""

# This prints how to run the nearest MaxText, and its folder. It imports none of MaxText, which would take many seconds.
# The last folders of `places` are those of an editable install, and of a checkout that was never installed.
_PROBE = """\
import importlib.util, pathlib, re, sys
entries = {"maxtext": "trainers/pre_train/train.py", "MaxText": "train.py"}
places = [(pathlib.Path(folder).absolute(), name) for folder in sys.path for name in entries]
for spec in filter(None, map(importlib.util.find_spec, entries)):
    places += [(pathlib.Path(folder).parent, spec.name) for folder in spec.submodule_search_locations or ()]
places += [(pathlib.Path("src"), name) for name in entries]
for folder, name in places:
    train = folder / name / entries[name]
    if train.is_file():
        imports = re.findall("(?m)^(?:import|from) ([a-z_]+)", train.read_bytes().decode("latin-1"))
        is_script = name == "MaxText" and any(train.with_name(it + ".py").is_file() for it in imports)
        print("script" if is_script else "module", folder / name)
        break
else:
    print("none")
"""

# If the probe gives no answer, the command runs as it was given, and Python says what is wrong.
_FIND = f"""\
python=$1 entry=$3 config=$4
shift 4
found=$("$python" -c '{_PROBE}' | tail -n 1)
package=${{found#* }}
case $found in
none)
  echo "{NOT_FOUND}: $python has neither $entry nor {OLD_MODULE}, in $PWD or installed." >&2
  exit 1 ;;
*/maxtext)
  [ "$config" != {BASE_CONFIG} ] || [ -f "$config" ] || config=$package/configs/base.yml ;;
*/MaxText)
  entry={OLD_MODULE}
  for base in "$package/configs/base.yml" "${{package%/*}}/maxtext/configs/base.yml"; do
    [ "$config" = {BASE_CONFIG} ] && [ -f "$base" ] && config=$base
  done
  echo "Running the older MaxText in $package, with $config" ;;
esac
case $package in src/*) export PYTHONPATH="$PWD/src${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
case $found in "script "*) exec "$python" "$package/train.py" "$config" "$@" ;; esac
exec "$python" -m "$entry" "$config" "$@"
"""


def with_any_layout(argv: Sequence[str]) -> tuple[str, ...]:
    """Run `PYTHON -m MODULE CONFIG PARAM...`, with the module and the base.yml of whichever MaxText is there."""
    return ("sh", "-c", _FIND, "maxtext", *argv)
