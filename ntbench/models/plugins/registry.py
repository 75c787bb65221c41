"""The models by name: the built-in ones, those that a program registered, and those of installed plug-ins."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points

from ntbench.errors import NtbenchError, format_suggestion
from ntbench.models.core.model import Model
from ntbench.models.plugins.tracebacks import wrap_plugin_errors
from ntbench.utils.progress import print_notice

_BUILTIN_PACKAGE = "ntbench.models.builtin"
_ENTRY_POINT_GROUP = "ntbench.backbones"

_MODELS: dict[str, Model] = {}  # accessed only through `_get_registry`


def add_models(*models: Model) -> None:
    """Register all of `models`, or none of them if a name belongs to a model of another module.

    A module may replace its own models, as happens when a notebook cell is rerun.
    """
    registry = _get_registry()
    for model in models:
        existing = registry.get(model.name)
        if existing is not None and existing.module_name != model.module_name:
            description = "a built-in model" if existing.is_builtin else f"a model of {existing.module_name}"
            raise NtbenchError(f"'{model.name}' is already the name of {description}. Choose another name.")
    registry.update({model.name: model for model in models})


def is_registered(name: str) -> bool:
    """Return whether a model has the case-insensitive `name`, without importing installed plug-ins."""
    return name.lower() in _get_registry()


def list_models(installed: bool = True) -> list[Model]:
    """Return all registered models, sorted by name. With `installed`, import the installed plug-ins first."""
    registry = _get_registry()
    if installed:
        _load_installed_plugins()
    return sorted(registry.values(), key=lambda model: model.name)


def find_model(name: str) -> Model:
    """Return the model with the case-insensitive `name`. Installed plug-ins are imported only if it is unknown."""
    registry = _get_registry()
    if not is_registered(name):
        _load_installed_plugins()
    if not is_registered(name):
        raise NtbenchError(
            f"Unknown model '{name}'.{format_suggestion(name, registry)} Run `ntbench models` to list all models, "
            "or pass `--plugin FILE` to add your own."
        )
    return registry[name.lower()]


@contextmanager
def registry_transaction() -> Iterator[None]:
    """Roll back the registrations of the block if it raises an exception."""
    registry = _get_registry()
    snapshot = dict(registry)
    try:
        yield
    except BaseException:
        registry.clear()
        registry.update(snapshot)
        raise


def _get_registry() -> dict[str, Model]:
    """Return the mutable map from names to models, importing the built-in models on first use.

    The built-in modules call this function too, when they register. That does not recurse: `import_module` returns
    at once for a package that this thread is already importing.
    """
    import_module(_BUILTIN_PACKAGE)
    return _MODELS


def _load_installed_plugins() -> None:
    """Import each installed plug-in once. One that fails is reported and skipped."""
    pending = _get_pending_entry_points()
    while pending:
        entry_point = pending.pop(0)
        title = f"The installed plug-in '{entry_point.name}'"
        try:
            with registry_transaction(), wrap_plugin_errors(title):
                _load_entry_point(entry_point)
        except NtbenchError as error:
            print_notice(f"{error}\n{title} is skipped.")


def _load_entry_point(entry_point: EntryPoint) -> None:
    entry_point.load()
    registering_packages = {model.module_name.partition(".")[0] for model in _get_registry().values()}
    if entry_point.module.partition(".")[0] not in registering_packages:
        raise NtbenchError(f"Importing {entry_point.module} registers no model.")


@cache
def _get_pending_entry_points() -> list[EntryPoint]:
    """Return the queue of entry points that have not been imported yet. The caller removes those that it imports."""
    return sorted(entry_points(group=_ENTRY_POINT_GROUP), key=lambda entry_point: entry_point.name)
