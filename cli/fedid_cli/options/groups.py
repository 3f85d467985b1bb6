"""Option groups, which several commands share. Each group is declared as the parameters of a function."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

CommandFunction = Callable[..., None]


def add_option_groups(**groups: Callable[..., object]) -> Callable[[CommandFunction], CommandFunction]:
    """Replace each of the command's parameters that `groups` names with the parameters of that function.

    When the command runs, the function is called with those options, and its result is the argument.
    """
    group_parameters = {name: inspect.signature(build).parameters for name, build in groups.items()}

    def decorate_command(command: CommandFunction) -> CommandFunction:
        @wraps(command)
        def run_command(**options: Any) -> None:
            group_arguments = {
                name: groups[name](**{key: options.pop(key) for key in keys})
                for name, keys in group_parameters.items()
            }
            command(**options, **group_arguments)

        parameters = [
            option.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            for option in (group_parameters[name].values() if name in group_parameters else [parameter])
        ]
        vars(run_command)["__signature__"] = inspect.Signature(parameters)
        run_command.__annotations__ = {option.name: option.annotation for option in parameters}
        return run_command

    return decorate_command
