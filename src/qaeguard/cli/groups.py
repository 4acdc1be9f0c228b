"""Options that are declared once, as the fields of a dataclass, for every verb that takes them."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any


def grouped(**groups: type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Show a command's parameters of these names as the fields of these dataclasses.

    Each field is annotated as a Typer option. The command gets one instance of each dataclass.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def with_options(*arguments: Any, **options: Any) -> None:
            for name, group in groups.items():
                own = [field.name for field in fields(group) if field.name in options]
                options[name] = group(**{field: options.pop(field) for field in own})
            command(*arguments, **options)

        parameters = []
        for name, parameter in inspect.signature(command).parameters.items():
            shown = inspect.signature(groups[name]).parameters if name in groups else {}
            for option in shown.values() or [parameter]:
                parameters.append(option.replace(kind=inspect.Parameter.KEYWORD_ONLY))
        vars(with_options)["__signature__"] = inspect.Signature(parameters)
        with_options.__annotations__ = {option.name: option.annotation for option in parameters}
        return with_options

    return decorate
