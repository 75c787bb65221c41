"""A plug-in whose learning curve a test dictates, and which calls the test back after each epoch."""

import numpy as np

import ntbench
from ntbench.experiment.execution import job_loop
from ntbench.experiment.planning import model_validation
from ntbench.experiment.planning.model_validation import PluginInfo


class ScriptedParams(ntbench.ModelParams):
    offset: float = 0.0


def register_scripted_model(monkeypatch, scores, after_epoch):
    """Register the model `scripted`, which reports `scores` plus its `offset` and then calls `after_epoch(epoch)`.

    With `jobs=1`, the driver has processed an epoch by the time of that call.
    """
    monkeypatch.setattr(job_loop, "_WAKE_INTERVAL_SECONDS", 0)
    # The plug-in checks would call `fit`, and with it `after_epoch`, before the experiment starts.
    monkeypatch.setattr(model_validation, "validate_model", lambda model, space, uses_workers: PluginInfo())

    class ScriptedModel(ntbench.Model):
        Params = ScriptedParams
        task_kinds = ("classification", "regression")

        def prepare(self, graphs, structure):
            return np.add.reduceat(graphs.vertex_features.labels, graphs.graph_offsets[:-1])

        def fit(self, prepared, params, context, on_epoch):
            for epoch, score in enumerate(scores, start=1):
                on_epoch(ntbench.Epoch(1 / epoch, 1 / epoch, score + params.offset))
                after_epoch(epoch)
            return ntbench.Fitted(weights={}, epoch=len(scores), parameters=0)

        def predict(self, prepared, params, weights, task, items):
            return np.cos(prepared[items, None] + np.arange(len(task.classes or task.columns)))

    ntbench.register_model("scripted", baseline=None, space={"offset": [0.0, 0.125]})(ScriptedModel)
