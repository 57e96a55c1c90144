"""What every command shares: errors without tracebacks, exit statuses, and text that is safe to print."""

import errno
import json
import os
import re
import signal
import sys
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, TextIO

import click

from benchmarks.catalogue import CatalogueError
from benchmarks.errors import InputError
from benchmarks.text import printable
from runner.errors import Unreachable, WorkloadError
from xla_flags.errors import FlagError
from xla_flags.spelling import did_you_mean

FAILED = 1
BAD_INPUT = 2
UNREACHABLE = 3
INTERRUPTED = 128 + signal.SIGINT
CLOSED_PIPE = 128 + signal.SIGPIPE


def say(message: str) -> None:
    """Print a message on standard error, which leaves standard output to the result."""
    try:
        click.echo(printable(message), err=True)
    except OSError:  # A run must go on even if its terminal or pipe has closed.
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Point a broken stream at the null device, or Python would fail again when it flushes it at exit."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2))


class Command(click.Command):
    """This command turns the errors that users can cause into a message and an exit status."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.context_settings = {
            "help_option_names": ["-h", "--help"],
            "max_content_width": 110,
            **self.context_settings,
        }

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for arg in args:
            if re.search("[\ud800-\udfff]", arg):  # Python stands these in for bytes that it cannot decode.
                raise click.UsageError(f"The argument {arg!a} is not UTF-8 text. Check the shell's encoding.", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup has a signal ignored, and it must stay so.
                signal.signal(number, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except (InputError, FlagError, WorkloadError, CatalogueError) as error:
            for problem in getattr(error, "problems", [error]):
                say(f"Error: {problem}")
            sys.exit(BAD_INPUT)
        except Unreachable as error:
            say(f"Error: {error}")
            sys.exit(UNREACHABLE)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            _discard(sys.stdout)
            sys.exit(CLOSED_PIPE)
        except SystemExit as leaving:
            if isinstance(leaving.__context__, BrokenPipeError):  # Rich exits with 1, our status for a failure.
                sys.exit(CLOSED_PIPE)
            raise
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            say(f"Error: Cannot write {error.filename or 'the output'}: {error.strerror}.")
            _discard(sys.stdout)
            sys.exit(UNREACHABLE)


class LazyGroup(Command, click.Group):
    """This group imports a command on first use. `lazy` maps its name to `module:attribute` within `benchmarks`."""

    command_class = Command

    def __init__(self, *args: Any, lazy: Mapping[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._lazy = lazy or {}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *self._lazy]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._lazy:
            return self.commands.get(cmd_name)
        module, _, attribute = self._lazy[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"benchmarks.{module}"), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(self.summaries(ctx, self.list_commands(ctx)))

    def summaries(self, ctx: click.Context, names: Iterable[str]) -> list[tuple[str, str]]:
        """Return each command's name and the first sentence of its help. Click would cut a long one short."""
        rows = []
        for name in names:
            command = self.get_command(ctx, name)
            if command and not command.hidden:
                rows.append((name, command.get_short_help_str(limit=sys.maxsize)))
        return rows

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        known = self.list_commands(ctx)
        if args[0] not in known and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}.{did_you_mean(args[0], known)}")
        return super().resolve_command(ctx, args)
