"""Commands other than crawls: the built-in ones, and users' plugins, which work the same way."""

import importlib
import inspect
from pathlib import Path
from types import ModuleType
from typing import get_args

from shared.actions import control, domains, info, stats
from shared.actions.base import Action, Cluster
from shared.errors import LonglineError
from shared.loading import import_file
from shared.old_imports import explaining_old_imports
from shared.settings import Settings

__all__ = ["Action", "Actions", "Cluster", "load_actions"]

Actions = dict[str, type[Action]]


def load_actions(settings: Settings) -> Actions:
    """Each action's class by its name. A plugin may replace a built-in action."""
    actions: Actions = {}
    for module in (control, domains, info, stats):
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
        with explaining_old_imports():
            return (
                import_file(Path(name)) if name.endswith(".py") else importlib.import_module(name)
            )
    except LonglineError:
        raise
    except Exception as error:
        raise LonglineError(
            f"Cannot load the plugin {name}, named in PLUGINS: {type(error).__name__}: {error}"
        ) from error
