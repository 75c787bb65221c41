"""The built-in models, and marks that run a test on each of them."""

import pytest

from ntbench import list_models
from ntbench.models.higher_order.model import HigherOrderModel
from ntbench.models.neural.neural_model import NeuralModel
from ntbench.models.plugins.registry import find_model

MODELS = list_models(installed=False)
NEURAL_MODELS = [model for model in MODELS if isinstance(model, NeuralModel)]
HIGHER_ORDER_MODEL_NAMES = [model.name for model in MODELS if isinstance(model, HigherOrderModel)]


def get_base_class(model):
    """Return the most derived class of `model` that is not defined in a built-in model's module."""
    return next(cls for cls in type(model).__mro__ if not cls.__module__.startswith("ntbench.models.builtin"))


def select_representatives():
    """Return one model per base class: `dag-mlp`, `gin`, or else the first by name."""
    representatives = {}
    for model in [find_model("dag-mlp"), find_model("gin"), *MODELS]:
        representatives.setdefault(get_base_class(model), model)
    return list(representatives.values())


REPRESENTATIVE_MODELS = select_representatives()

every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
every_network = pytest.mark.parametrize("model", NEURAL_MODELS, ids=lambda model: model.name)
