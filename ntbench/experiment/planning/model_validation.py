"""The checks that a model must pass, over its search space, before any training starts."""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError, PluginError, TooLargeError
from ntbench.experiment.search.space import SearchSpace
from ntbench.models.checks.code_digest import compute_code_digest
from ntbench.models.checks.model import find_violations
from ntbench.models.checks.output_checksum import OutputChecksum
from ntbench.models.core.model import Model
from ntbench.models.plugins.tracebacks import wrap_plugin_errors

# The checks turn off the input features that ntbench adds, which are fields of `ModelParams` and `TrainingParams`.
# Random ids make a model invariant only in distribution, and substructure counts are not computed by the model.
_DISABLED_FEATURE_PARAMS = {"random_ids": 0, "counts": "none"}


class PluginInfo(NamedTuple):
    """The code digest, output checksum and user modules of a plug-in. All fields are empty for a built-in model."""

    code: str | None = None
    output_checksum: OutputChecksum | None = None
    modules: Sequence[ModuleType] = ()


class ModelValidator:
    """Validates each model once per search space, since the datasets of one run usually share both."""

    def __init__(self) -> None:
        self._results: dict[tuple[Model, str, bool], PluginInfo] = {}

    def validate_model(self, model: Model, space: SearchSpace, uses_workers: bool) -> PluginInfo:
        key = model, repr(space), uses_workers
        if key not in self._results:
            self._results[key] = validate_model(model, space, uses_workers)
        return self._results[key]


def validate_model(model: Model, space: SearchSpace, uses_workers: bool) -> PluginInfo:
    """Run the checks of `model` that need no data. With `uses_workers`, a plug-in must also be picklable."""
    if model.is_builtin:
        # The test suite covers the contract of built-in models. Only an invalid configuration can fail mid-search.
        for params in _iter_check_params(model, space):
            model.check_buildable(model.Params.parse(params))
        return PluginInfo()

    # This runs first, so that the code digest includes the modules that the plug-in imports at run time.
    check_model_over_space(model, space)
    if uses_workers:
        _check_picklable(model)
    with wrap_plugin_errors(f"Checking {model.name}", model.error_hint):
        output_checksum = OutputChecksum.compute(model, list(_iter_check_params(model, space)))
    code_digest, modules = compute_code_digest(model, output_checksum)
    return PluginInfo(code_digest, output_checksum, modules)


def check_model_over_space(model: Model, space: SearchSpace) -> None:
    """Run the contract checks. Raise an NtbenchError that lists the violations of the first failing configuration."""
    for params in _iter_check_params(model, space):
        specific_params = ", ".join(f"{name}={params[name]}" for name in model.specific_param_names)
        title = f"{model.name} ({specific_params})" if specific_params else model.name
        try:
            with wrap_plugin_errors(f"Checking {title}", model.error_hint):
                violations = find_violations(model, model.Params.parse(params))
        except PluginError:
            raise
        except NtbenchError as error:
            violations = [str(error)]
        if violations:
            bullet_list = "\n".join(f"- {violation}" for violation in violations)
            raise NtbenchError(f"{title} fails its check:\n{bullet_list}")


def check_task_supported(model: Model, task: Task) -> None:
    """Raise an NtbenchError if `model` does not support the level or the kind of `task`."""
    if task.level not in model.task_levels:
        raise NtbenchError(
            f"{model.name} cannot learn targets on {task.item_noun}. To support them, a network needs a parameter "
            f"`level`, and a subclass of Model needs '{task.level}' in its `task_levels`."
        )
    if task.kind not in model.task_kinds:
        raise NtbenchError(f"{model.name} cannot learn {task.kind}: it is not among its `task_kinds`.")


def check_size_limits(model: Model, space: SearchSpace, graphs: GraphSet) -> None:
    """Raise the first configuration's TooLargeError if `graphs` are too large for every configuration in `space`.

    This runs during planning, so that no other model is trained for an experiment that cannot finish.
    """
    errors = []
    for params in space.iter_pairwise_params(list(space.searched), model.Params().model_dump()):
        try:
            parsed_params = model.Params.parse(params)
            model.check_size(graphs, parsed_params)
            model.check_params(graphs.get_task(), parsed_params)
        except TooLargeError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


def _check_picklable(model: Model) -> None:
    try:
        cloudpickle.dumps(model)
    except Exception as error:  # an object's `__reduce__` can raise any exception
        if isinstance(error, NameError):  # cloudpickle evaluates deferred annotations
            hint = "Put the annotation that names it in quotes"
        else:
            hint = "Create that object inside the registered function rather than outside it"
        raise NtbenchError(
            f"{model.name} cannot be sent to a worker process ({error}). {hint}, or run with --jobs 1."
        ) from None


def _iter_check_params(model: Model, space: SearchSpace) -> Iterator[dict[str, Any]]:
    """Yield the complete configurations to check. They vary the hyperparameters that reach the model's code."""
    defaults = model.Params().model_dump()
    all_overrides = _DISABLED_FEATURE_PARAMS | dict(model.check_overrides)
    overrides = {name: value for name, value in all_overrides.items() if name in defaults}
    for params in space.iter_pairwise_params(model.specific_param_names, defaults):
        yield defaults | params | overrides
