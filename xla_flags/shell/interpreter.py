"""Follow a command through its shells and scripts, and record the programs that it starts. Nothing is run.

Every program is taken to succeed. Where a condition cannot be decided, each branch is followed, and the variables that
differ afterwards become unknown.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from xla_flags.named_files import FileReader, Mention
from xla_flags.shell import builtins, conditions, programs
from xla_flags.shell.expansion import arguments_of, text_of
from xla_flags.shell.loops import values_of_passes
from xla_flags.shell.state import Environment, State, either
from xla_flags.shell.syntax import SIMPLE_COMMANDS, Assignment, Script, Word, chain, descendants, parse, statements
from xla_flags.shell.trace import Launch, Trace
from xla_flags.shell.values import is_known, known_ending, shown, unknown, unknown_commands, without_blanks

if TYPE_CHECKING:
    from tree_sitter import Node

_DEEPEST = 60
_MOST_STATEMENTS = 20_000
_SHELL_SHEBANG = re.compile(rf"#!.*\b({'|'.join(programs.SHELLS)})\b")
_PREFIXES = {"exec", "time", "nohup", "command"}
_ASKS_A_QUESTION = {"grep", "which", "type", "ls", "nvidia-smi"}
_LOOPS_AND_CASES = {"for_statement", "c_style_for_statement", "while_statement", "case_statement"}


def follow(argv: Sequence[str], env: Environment, read_file: FileReader, setup: Sequence[str] = ()) -> Trace:
    """Return what the argv would do. The shell commands of `setup` come first, and only their variables count."""
    state = State.starting_with(env)
    trace = Trace()
    try:
        for command in setup:
            shell = Shell(state, Trace(), read_file)
            shell.run_text(command)
            state = shell.state
        Shell(state, trace, read_file).start(argv, state.environment())
    except RecursionError:
        trace.not_followed += [*argv, *trace.scripts.values()]
    return trace


@dataclass
class _Effort:
    """This bounds the work on scripts that call themselves. All the shells of one command share it."""

    depth: int = 0
    statements: int = 0
    loops: int = 0
    """The loops that are being followed."""


@dataclass
class Shell:
    state: State
    trace: Trace
    read_file: FileReader
    effort: _Effort = field(default_factory=_Effort)
    functions: dict[str, tuple[Script, Node]] = field(default_factory=dict)
    script_folder: PurePosixPath = field(default_factory=PurePosixPath)
    returns: list[State] = field(default_factory=list)
    """The states in which the function that is running may have returned."""

    def run_text(self, text: str) -> None:
        self.trace.note_unknown(unknown_commands(text))
        script = parse(text)
        if script.first_error():
            self.trace.not_followed.append(text)
        self.run(script, script.root)

    def start(self, argv: Sequence[str], env: Environment) -> None:
        """Follow a program that is not part of this shell."""
        name = programs.name_of(argv[0])
        launches_before = len(self.trace.launches)
        if name == "env":
            self._start_with_env(argv, env)
        elif name in programs.SHELLS:
            self._start_shell(argv, env)
        elif self._is_shell_script(argv[0]):
            self._new_shell(argv, env)._run_file(argv[0])
        elif wrapped := programs.wrapped_position(argv):
            self._record(argv[:wrapped], env)
            self.start(argv[wrapped:], env)
        if len(self.trace.launches) == launches_before:
            # The text of a shell that was followed is not among the arguments.
            self._record(argv[:1] if name in programs.SHELLS or name == "env" else argv, env)

    def _record(self, argv: Sequence[str], env: Environment) -> None:
        variables = self.state.variables
        unexported = {name: variables[name] for name in variables.keys() - self.state.exported if not env.get(name)}
        self.trace.launches.append(Launch(argv, env, unexported, self.state.folder, self.effort.loops > 0))

    def _start_with_env(self, argv: Sequence[str], env: Environment) -> None:
        call = programs.read_env_call(argv)
        changed: dict[str, str | None] = dict.fromkeys(env) if call.clears else dict(env)
        for position in call.unsets:
            changed[programs.unset_name(argv[position])] = None
        for position in call.assignments:
            name, _, value = argv[position].partition("=")
            changed[name] = value
        self.trace.not_followed += [argument for argument in argv[1 : call.program] if argument.startswith("-S")]
        self.trace.note_unknown(argv[1 : call.program])
        self.trace.note_unknown(unknown_commands(" ".join(argv[call.program : call.program + 1])))
        callers_folder = self.state.folder
        if is_known(call.folder):
            self.state.folder /= call.folder
        self.start(argv[call.program :] or ["printenv"], changed)
        self.state.folder = callers_folder

    def _start_shell(self, argv: Sequence[str], env: Environment) -> None:
        call = programs.read_shell_call(argv)
        operands = argv[call.position :]
        if operands and call.is_text:
            self._new_shell(operands[1:] or argv[:1], env).run_text(operands[0])
        elif operands:
            self._new_shell(operands, env)._run_file(operands[0])
        else:
            self.trace.has_shell_on_input = True

    def _new_shell(self, arguments: Sequence[str], env: Environment) -> Shell:
        state = State.starting_with(env, self.state.given)
        state.arguments = arguments
        state.folder = self.state.folder
        return Shell(state, self.trace, self.read_file, self.effort, script_folder=self.script_folder)

    def _is_shell_script(self, program: str) -> bool:
        if programs.is_script_name(program):
            return True
        found = self._find_file(program) if "/" in program else None
        return bool(found and _SHELL_SHEBANG.match(found[1]))

    def _find_file(self, name: str) -> tuple[PurePosixPath, str] | None:
        paths = [self.state.folder / name]
        if not is_known(name):  # It is most likely beside this script, as in "$(dirname "$0")/flags.sh".
            ending = known_ending(name).lstrip("/")
            paths = [self.script_folder / ending, self.state.folder / ending]
        for path in paths:
            text = self.read_file(path)
            if text is not None:
                return path, text
        return None

    def _run_file(self, name: str) -> None:
        found = self._find_file(name)
        if not found:
            self.trace.unread_scripts.append(shown(name))
            return
        path, text = found
        self.trace.scripts[str(path)] = text
        callers_folder = self.script_folder
        self.script_folder = path.parent
        self.run_text(text)
        self.script_folder = callers_folder
        self.state.has_ended = False

    def run(self, script: Script, node: Node) -> bool | None:
        """Follow a statement. Return whether it succeeds, or None if it is a test that cannot be decided."""
        if self.state.has_ended:
            return True
        self.effort.statements += 1
        if self.effort.depth > _DEEPEST or self.effort.statements > _MOST_STATEMENTS:
            self.trace.not_followed.append(script.source(node))
            self.trace.gave_up = True
            return None
        self.effort.depth += 1
        outcome = self._run_by_type(script, node)
        self.effort.depth -= 1
        return outcome

    def _run_by_type(self, script: Script, node: Node) -> bool | None:
        if conditions.is_arithmetic(node):
            self._run_all(script, statements(node))
            return conditions.outcome_of_arithmetic(script, node, self.state)
        if node.type in SIMPLE_COMMANDS:
            return self._run_simple(script, node)
        if node.type == "list":
            return self._run_chain(script, node)
        if node.type == "test_command":
            return conditions.outcome_of_brackets(script, node, self.state)
        if node.type == "negated_command":
            self._run_all(script, statements(node))
            return None
        if node.type == "if_statement":
            self._run_if(script, node.children)
        elif node.type == "case_statement" and (chosen := conditions.chosen_case(script, node, self.state)) is not None:
            self._run_all(script, chosen)
        elif node.type == "for_statement" and (values := values_of_passes(script, node, self.state)) is not None:
            for value in values:
                self.state.assign(script.source(node.named_children[0]), value)
                self.run(script, node.named_children[-1])
        elif node.type in _LOOPS_AND_CASES:
            self._run_any_number_of_times(script, node)
        elif node.type == "function_definition":
            self.functions[script.source(node.named_children[0])] = (script, statements(node)[1])
        elif node.type == "pipeline":
            for member in statements(node):
                self._run_for_output(script, [member])
            if script.source(node.children[-1]).partition(" ")[0] in _ASKS_A_QUESTION:
                return None
        elif node.type == "subshell":
            self._run_apart(script, statements(node))
        elif node.type in ("command_substitution", "process_substitution"):
            self._run_for_output(script, statements(node))
        elif node.type in ("heredoc_body", "herestring_redirect"):
            self.trace.not_followed.append(script.source(node))
        else:
            if node.type == "file_redirect" and any(child.type == "<" for child in node.children):
                words = arguments_of(script.grouped(node.named_children), self.state)
                self.trace.inputs.append(Mention(words, self.state.folder))
            outcomes = [self.run(script, child) for child in statements(node)]
            if node.type in ("redirected_statement", "compound_statement") and outcomes:
                return outcomes[0 if node.type == "redirected_statement" else -1]
        return True

    def _run_all(self, script: Script, nodes: Sequence[Node]) -> bool | None:
        outcome: bool | None = True
        for node in nodes:
            outcome = self.run(script, node)
        return outcome

    def _run_apart(self, script: Script, nodes: Sequence[Node]) -> State:
        """Follow statements without changing this shell, and return the state that they leave."""
        before = self.state
        self.state = before.copy()
        self._run_all(script, nodes)
        after = self.state
        self.state = before
        return after

    def _run_for_output(self, script: Script, nodes: Sequence[Node]) -> None:
        """Follow statements whose output is used. There even a utility, such as `cat`, can pass a file on."""
        launches_before = len(self.trace.launches)
        self._run_apart(script, nodes)
        self.trace.inputs += [Mention(launch.argv, launch.folder) for launch in self.trace.launches[launches_before:]]

    def _run_chain(self, script: Script, node: Node) -> bool | None:
        outcome: bool | None = True
        is_decided = False
        ways_out = []
        for operator, statement in chain(node):
            is_reached = outcome if operator == "&&" else conditions.opposite(outcome)
            if operator == "||" and outcome is not False and not (outcome and is_decided):
                # The script allows for a failure here, so there may be one.
                self.state = either([self.state, self._run_apart(script, [statement])])
                outcome = None if outcome is None and conditions.is_test(statement) else True
            elif is_reached is not False:
                before = self.state.copy()
                returns_before = len(self.returns)
                outcome = self.run(script, statement)
                is_a_guard = self.state.has_ended and len(self.returns) == returns_before
                if is_reached is None or (is_decided and is_a_guard):
                    ways_out.append(before)
                is_decided = conditions.is_test(statement) or (is_decided and statement.type == "variable_assignment")
        self.state = either([self.state, *ways_out])
        return None if ways_out else outcome

    def _run_if(self, script: Script, children: Sequence[Node]) -> None:
        """Follow `if` or `elif`. `children` holds its condition, its body, and the clauses that come after them."""
        then = next((index for index, child in enumerate(children) if child.type == "then"), 0)
        condition = [child for child in children[:then] if child.is_named]
        clauses = [child for child in children if child.type in ("elif_clause", "else_clause")]
        body = [child for child in children[then:] if child.is_named and child not in clauses]
        holds = self._run_all(script, condition)
        if not all(map(conditions.is_test, condition)):
            holds = None  # A program that is asked here may well fail.
        outcomes = []
        returns_before = len(self.returns)
        if holds is not False:
            outcomes.append(self._run_apart(script, body))
        # A guard that would end the script is taken to pass, since it may ask for something that only the pod has.
        if holds is not True or (outcomes[0].has_ended and len(self.returns) == returns_before):
            if clauses:
                self._run_if(script, [*clauses[0].children, *clauses[1:]])
            outcomes.append(self.state)
        self.state = either(outcomes)

    def _run_any_number_of_times(self, script: Script, node: Node) -> None:
        if node.type == "for_statement":
            name = script.source(node.named_children[0])
            self.state.assign(name, unknown(f"${name}"))
        # A loop's second pass shows what depends on its first.
        is_loop = node.type != "case_statement"
        self.effort.loops += is_loop
        for _ in range(2 if is_loop else 1):
            outcomes = [self._run_apart(script, [child]) for child in statements(node)]
            self.state = either([self.state, *outcomes])
        self.effort.loops -= is_loop

    def _run_simple(self, script: Script, node: Node) -> bool | None:
        for inner in descendants(node):
            if inner.type in ("command_substitution", "herestring_redirect", "file_redirect"):
                self.run(script, inner)
        if node.type == "variable_assignment" and node.children[0].type == "subscript":
            builtins.assign_member(text_of(script.word(node), self.state), self.state)
            return True
        words = script.words(node)
        assignments: list[Word] = []
        while words and Assignment.of(words[0].source):
            assignments.append(words.pop(0))
        if words and words[0].source in builtins.DECLARATIONS:
            self.trace.note_unknown(builtins.declare(words[0].source, words[1:], self.state))
            return True
        argv = arguments_of(words, self.state)
        while argv and argv[0] and not without_blanks(argv[0]):  # A blank, such as $SUDO, stands before the program.
            del argv[0]
        if not argv:
            for word in assignments:
                builtins.assign(word, self.state)
            return True

        # Assignments before a command hold for that command alone.
        before = self.state.copy()
        names = [builtins.assign(word, self.state) for word in assignments]
        self.state.exported.update(names)
        outcome = self._run_command(argv)
        self.state.restore(names, before)
        return outcome

    def _run_command(self, argv: Sequence[str]) -> bool | None:
        program, *arguments = argv
        if program in self.functions:
            return self._call(program, arguments)
        if program == "return" and arguments in ([], ["0"]) and self.state.local_names is not None:
            self.returns.append(self.state.copy())  # With another status, it ends a guard as `exit` does.
        if program == "test":
            return conditions.outcome_of_test(arguments)
        if program in _PREFIXES and arguments:
            if arguments[0].startswith("-"):  # Options are passed over, and `command -v` asks a question.
                self._run_command([program, *arguments[1:]])
                return None
            return self._run_command(arguments)
        if program in ("source", ".") and arguments:
            self._run_file(arguments[0])
        elif program == "eval":
            self.run_text(" ".join(arguments))
        elif not builtins.change_shell(argv, self.state):
            self.start(argv, self.state.environment())
        return None if program in _ASKS_A_QUESTION else program != "false"

    def _call(self, function: str, arguments: Sequence[str]) -> bool | None:
        script, body = self.functions[function]
        caller = self.state.copy()
        callers_returns = self.returns
        self.returns = []
        self.state.enter_function([function, *arguments])
        outcome = self.run(script, body)
        self.state = either([self.state, *self.returns])
        self.state.leave_function(caller)
        self.returns = callers_returns
        return None if re.search(r"\breturn +[^0\s;]", script.source(body)) else outcome
