"""Finding the actions: the built-in ones, and those of users' plugins."""

import importlib
import inspect
from pathlib import Path
from types import ModuleType
from typing import get_args

from longline_shared.actions import control, info, results, rules, stats
from longline_shared.actions.base import Action, Actions
from longline_shared.errors import LonglineError
from longline_shared.loading import import_file
from longline_shared.migration.imports import advice_for
from longline_shared.settings import Settings

_BUILT_IN = (control, rules, info, results, stats)


def load_actions(settings: Settings) -> Actions:
    """Each action's class by its name. A plugin may replace a built-in action."""
    actions: Actions = {}
    for module in _BUILT_IN:
        actions |= _actions_in(module)
    for name in settings.plugins:
        if not (found := _actions_in(_import_plugin(name))):
            raise LonglineError(
                f"The plugin {name} defines no action. It needs a subclass of longline.Action "
                'with a field like: action: Literal["my-action"]'
            )
        for action in found.values():
            if not all(map(inspect.iscoroutinefunction, (action.apply, action.answer))):
                raise LonglineError(
                    f"In the plugin {name}, {action.__name__}'s `apply` and `answer` must be "
                    "defined with `async def`."
                )
        actions |= found
    return actions


def is_plugin(action: Action) -> bool:
    return all(type(action).__module__ != module.__name__ for module in _BUILT_IN)


def _actions_in(module: ModuleType) -> Actions:
    return {
        name: member
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, Action)
        and member.__module__ == module.__name__
        for name in get_args(member.model_fields["action"].annotation)
    }


def _import_plugin(name: str) -> ModuleType:
    try:
        return import_file(Path(name)) if name.endswith(".py") else importlib.import_module(name)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}{advice_for(error)}"
        raise LonglineError(f"Cannot load the plugin {name}, named in PLUGINS: {cause}") from error
