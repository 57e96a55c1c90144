"""Wrap a command in fixed shell scripts. Each takes its values as arguments, so they nest and need no quoting."""

from collections.abc import Sequence

from xla_flags.routing import VARIABLES

_EXPORT_RANK = """\
rank=$((SLICEBENCH_SLICE * $1 + SLICEBENCH_HOST))
for name in $2; do export "$name=$rank"; done
shift 2
exec "$@"
"""

_ENTER_SOURCE = """\
folder=$(mktemp -d "$2/XXXXXX") && cat "$1"/part-* | tar -xzof - -C "$folder" && cd "$folder" || exit
[ -d src ] && PYTHONPATH=$folder/src${PYTHONPATH:+:$PYTHONPATH}
export PYTHONPATH="$folder${PYTHONPATH:+:$PYTHONPATH}" SLICEBENCH_SOURCE="$folder"
shift 2
exec "$@"
"""

# Like a layer of an image, this keeps the folder's other files and leaves PYTHONPATH alone. A user who may not write
# there gets a copy elsewhere, unless the command names the folder and so would run the image's files instead.
_LAY_SOURCE_OVER = """\
parts=$1 scratch=$2 folder=$3
shift 3
unpack() { mkdir -p "$folder" && cat "$parts"/part-* | tar -xzof - -C "$folder"; }
if ! unpack; then
  problem="The source cannot be put in $folder as user $(id -u)."
  case " $* " in *[!A-Za-z0-9_./-]"$folder"[!A-Za-z0-9_.-]*)
    echo "$problem The command names that folder, so give this user that folder in the image." >&2
    exit 1
  esac
  copy=$(mktemp -d "$scratch/XXXXXX") || exit
  [ ! -d "$folder" ] || cp -R "$folder/." "$copy" || exit
  folder=$copy
  unpack || exit
  echo "$problem It is in $folder instead." >&2
fi
cd "$folder" || exit
export SLICEBENCH_SOURCE="$folder"
exec "$@"
"""

_INSTALL_LIBTPU = """\
folder=$(mktemp -d) && "$1" -m pip install --quiet --no-deps --target "$folder" "$2" || exit
export TPU_LIBRARY_PATH="$folder/libtpu/libtpu.so"
[ -f "$TPU_LIBRARY_PATH" ] || { echo "$2 has no libtpu.so" >&2; exit 1; }
echo "Installed $2"
shift 2
exec "$@"
"""

_ADD_LIBRARIES = """\
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$1"
shift
exec "$@"
"""

_MAKE_FOLDER = """\
mkdir -p -- "$1" || exit
shift
exec "$@"
"""

_USERS_SHELL = '"$(command -v bash || echo sh)"'

# The user's command runs in this very shell, so that its exports last. It must not change the compiler flags, because
# the results would then name flags that the trainer never got.
_FLAGS = "|".join(f"${{{name}-}}" for name in VARIABLES)
_SET_UP = f"""\
slicebench_flags="{_FLAGS}"
slicebench_run() {{ eval "$1"; }}
trap 'echo "setup ended with status $?, so the trainer was not started" >&2' EXIT
set -e
slicebench_run "$1"
[ "$slicebench_flags" = "{_FLAGS}" ] || {{ echo "setup changed compiler flags: use xla_flags" >&2; exit 1; }}
trap - EXIT
shift
exec "$@"
"""

# Only this script must outlive its command. A shell's background jobs ignore INT, so that is passed on as TERM.
_THEN = f"""\
slicebench_after=$1
shift
pass_on() {{ slicebench_again=1; [ "$!" ] || exit 143; kill -s "$1" "$!" 2>/dev/null; }}
for signal in TERM HUP USR1 USR2; do trap "pass_on $signal" "$signal"; done
trap "pass_on TERM" INT
"$@" &
slicebench_again=1
while [ "$slicebench_again" ]; do slicebench_again=; wait "$!"; status=$?; done
trap : TERM HUP USR1 USR2 INT
SLICEBENCH_EXIT_STATUS=$status {_USERS_SHELL} -ec "$slicebench_after" || echo "after ended with status $?" >&2
exit "$status"
"""


def with_rank(argv: Sequence[str], hosts_per_slice: int, variables: Sequence[str]) -> tuple[str, ...]:
    """Export the rank as `variables`. Kubernetes knows a pod's slice and host, but cannot do the arithmetic."""
    return ("sh", "-c", _EXPORT_RANK, "rank", str(hosts_per_slice), " ".join(variables), *argv)


def with_source(argv: Sequence[str], parts: str, scratch: str) -> tuple[str, ...]:
    """Unpack the files part-* of the folder `parts` to a new folder in `scratch`, and run there."""
    return ("sh", "-c", _ENTER_SOURCE, "source", parts, scratch, *argv)


def with_source_over(argv: Sequence[str], parts: str, scratch: str, folder: str) -> tuple[str, ...]:
    """Unpack the files part-* of the folder `parts` over `folder`, and run there."""
    return ("sh", "-c", _LAY_SOURCE_OVER, "source", parts, scratch, folder, *argv)


def with_libtpu(argv: Sequence[str], python: str, version: str) -> tuple[str, ...]:
    """Install libtpu first. It goes to a folder of its own, so the Python stays as it was and may be read-only."""
    package = "libtpu-nightly" if version.startswith("0.1.dev") else "libtpu"
    return ("sh", "-c", _INSTALL_LIBTPU, "libtpu", python, f"{package}=={version}", *argv)


def with_libraries(argv: Sequence[str], folder: str) -> tuple[str, ...]:
    """Append `folder` to LD_LIBRARY_PATH. Setting that variable in the pod would replace the image's own value."""
    return ("sh", "-c", _ADD_LIBRARIES, "libraries", folder, *argv)


def with_folder(argv: Sequence[str], folder: str) -> tuple[str, ...]:
    """Make `folder` first. Only the process itself can, since the folder may be on a pod's disk or on a volume."""
    return ("sh", "-c", _MAKE_FOLDER, "folder", folder, *argv)


def with_setup(argv: Sequence[str], commands: Sequence[str]) -> tuple[str, ...]:
    """Run the user's shell commands first. If one fails, `argv` does not run, and that status is the exit status."""
    for command in reversed(commands):
        argv = ("sh", "-c", f'exec {_USERS_SHELL} -c "$0" "$@"', _SET_UP, "setup", command, *argv)
    return tuple(argv)


def with_after(argv: Sequence[str], commands: Sequence[str]) -> tuple[str, ...]:
    """Run the user's shell commands afterwards. Signals go to `argv`, and its exit status counts whatever they do."""
    for command in commands:
        argv = ("sh", "-c", _THEN, "after", command, *argv)
    return tuple(argv)
