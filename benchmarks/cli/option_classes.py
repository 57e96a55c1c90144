"""Options as typed attributes of a class, each declared once.

    class Pacing(Options):
        max_chips: int | None = option("--max-chips", type=int, sets="max_chips")

    @click.command()
    @Pacing.taken
    def run(options: Pacing) -> None: ...

A class takes the options of all its base classes, which is how commands share them.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import click

from benchmarks.spec.layers import Layer, key_path, nested

Function = TypeVar("Function", bound=Callable[..., Any])


class Declaration(NamedTuple):
    spellings: tuple[str, ...]
    sets: str | None
    click_settings: dict[str, Any]

    @property
    def spelling(self) -> str:
        """The name that messages use. For --x/--no-x it is --x."""
        return self.spellings[0].partition("/")[0]


def option(*spellings: str, sets: str | None = None, **click_settings: Any) -> Any:
    """Declare an option, with the arguments of `click.option`. `sets` is the recipe key that it is short for."""
    return Declaration(spellings, sets, click_settings)


def option_layer(origin: str, key: str, value: Any) -> Layer:
    """Return a layer that sets one key. Errors in its value name `origin`."""
    return Layer(nested(key_path(key), value), origin)


class Options:
    """The values of a command's options."""

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        """Return the options by attribute name, with those of the base classes first."""
        found: dict[str, Declaration] = {}
        for base in cls.__bases__:
            if issubclass(base, Options):
                found |= base.declarations()
        for name, value in vars(cls).items():
            if isinstance(value, Declaration):
                found[name] = value
        return found

    @classmethod
    def as_keywords(cls, command: Function) -> Function:
        """Give a command these options, each as a keyword argument of its own."""
        for name, declaration in reversed(cls.declarations().items()):
            command = click.option(*declaration.spellings, name, **declaration.click_settings)(command)
        return command

    @classmethod
    def taken(cls, command: Callable[..., None]) -> Callable[..., None]:
        """Give a command these options, together as its argument `options`."""

        @functools.wraps(command)
        def with_options(*args: Any, **values: Any) -> None:
            own_values = {name: values.pop(name) for name in cls.declarations()}
            command(*args, options=cls(**own_values), **values)

        return cls.as_keywords(with_options)

    def layers_of(self, group: "type[Options]", *, keep_empty_text: bool = False) -> list[Layer]:
        """Return a layer for each option of `group` that is short for a recipe key and was given.

        Launch scripts pass unset shell variables as empty text, so by default that counts as not given.
        """
        layers = []
        for name, declaration in group.declarations().items():
            value = getattr(self, name)
            if declaration.sets is None or value is None:
                continue
            if value != "" or keep_empty_text:
                layers.append(option_layer(declaration.spelling, declaration.sets, value))
        return layers


def together(*decorators: Callable[[Function], Function]) -> Callable[[Function], Function]:
    """Return one decorator that applies all of these."""

    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate
