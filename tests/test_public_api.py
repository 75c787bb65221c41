"""Introspection of the public API, on which editors, notebooks and `help` depend."""

import inspect
from functools import cached_property
from typing import get_args, get_type_hints

import pytest

import ntbench
from ntbench.experiment.planning.options import TrainOptions, TuneOptions
from ntbench.experiment.results.result import Result
from ntbench.workflows.predict import PredictOptions

PUBLIC_OBJECTS = {name: getattr(ntbench, name) for name in ntbench.__all__}
PUBLIC_FUNCTIONS = {name: value for name, value in PUBLIC_OBJECTS.items() if not inspect.isclass(value)}
PUBLIC_CLASSES = [Result, *filter(inspect.isclass, PUBLIC_OBJECTS.values())]


def collect_public_methods(cls):
    """Return the constructor, public methods and property getters that ntbench defines for `cls`, by qualified name."""
    methods = {}
    for name, member in inspect.getmembers_static(cls):
        if isinstance(member, property):
            function = member.fget
        elif isinstance(member, cached_property):
            function = member.func
        elif isinstance(member, classmethod | staticmethod):
            function = member.__func__
        else:
            function = member
        is_public = name == "__init__" or not name.startswith("_")
        if is_public and inspect.isfunction(function) and function.__module__.startswith("ntbench."):
            methods[f"{cls.__name__}.{name}"] = function
    return methods


PUBLIC_METHODS = {name: method for cls in PUBLIC_CLASSES for name, method in collect_public_methods(cls).items()}


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_public_function_has_resolvable_type_hints(name):
    function = PUBLIC_FUNCTIONS[name]
    parameter_names = inspect.signature(function).parameters.keys()
    assert get_type_hints(function).keys() == {*parameter_names, "return"}


@pytest.mark.parametrize("name", PUBLIC_METHODS)
def test_public_method_has_inspectable_signature(name):
    # `inspect.signature` raises a NameError for an annotation that is imported only under TYPE_CHECKING.
    signature = inspect.signature(PUBLIC_METHODS[name])
    assert signature.return_annotation is not inspect.Signature.empty


@pytest.mark.parametrize(
    ("name", "options_model"), [("train", TrainOptions), ("tune", TuneOptions), ("predict", PredictOptions)]
)
def test_typed_keywords_match_option_fields(name, options_model):
    function = PUBLIC_FUNCTIONS[name]
    (keywords_type,) = get_args(get_type_hints(function)["options"])
    parameters = inspect.signature(function).parameters.values()
    keyword_only_names = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
    assert keywords_type.__optional_keys__ | keyword_only_names == set(options_model.model_fields)
