"""Keeps the released name of a field working after the field has got a better one."""

import functools
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

T = TypeVar("T")


def formerly(old_name: str, *, now: str) -> Callable[[type[T]], type[T]]:
    """Lets a dataclass take ``old_name`` as a keyword, and have it as an attribute."""

    def add_alias(cls: type[T]) -> type[T]:
        initialise = cls.__init__

        @functools.wraps(initialise)
        def initialise_by_either_name(self: T, *values: Any, **named: Any) -> None:
            if old_name in named:
                named[now] = named.pop(old_name)
            initialise(self, *values, **named)

        cls.__init__ = initialise_by_either_name  # type: ignore[assignment,method-assign]
        setattr(cls, old_name, property(attrgetter(now)))
        return cls

    return add_alias
