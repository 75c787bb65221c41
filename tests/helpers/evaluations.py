"""Evaluations with given scores, for testing reports without training."""

import numpy as np

from ntbench import Epoch
from ntbench.data.tasks.task import Task
from ntbench.experiment.results.evaluation import DatasetInfo, Evaluation, ProtocolConfig
from ntbench.experiment.results.model_result import FoldResult, ModelResult
from ntbench.experiment.results.runs import Fit, TrialSummary
from ntbench.report.experiment import ExperimentReport
from ntbench.report.writer import write_experiment_report

# Test scores for ten folds.
CONSTANT_SCORES = np.full(10, 0.7)
NOISE = np.sin(np.arange(10)) / 100

# Markup of spreadsheets, HTML, Markdown and LaTeX, all of which a report must show literally.
MARKUP_NAME = "=1+1 <script>a</script> & R_D 50% *x* [y](z) | `q` $m$ #{~^\\} --flag é"


def make_trial(number, validation, state="complete", **params):
    return TrialSummary(number=number, validation=validation, state=state, params=params, seconds=1, epochs=2)


def make_model_result(test_scores, trials=(), device="cpu"):
    """Return a `ModelResult` with one fold per test score. Every fold has one fit and the same `trials`."""
    folds = [FoldResult(fits=[_make_fit(score, device)], trials=trials) for score in test_scores]
    param_names = trials[0].params if trials else ()
    searched = {name: sorted({trial.params[name] for trial in trials}) for name in param_names}
    return ModelResult(folds=folds, code=None, searched=searched, cells=[])


def _make_fit(test_score, device):
    return Fit(
        params={"k": 1, "depth": 2},
        curve=[Epoch(1, 1, 0.5), Epoch(0.5, 0.8, 0.6)],
        started=0,
        seconds=1,
        epoch=2,
        repeat=0,
        test=test_score,
        test_without_twins=test_score,
        device=device,
    )


def make_evaluation(models, pairs=(), dataset="SET", finished=0, dataset_fields=None, **protocol_fields):
    """Return an `Evaluation` of a binary task, named "{dataset}-{finished}".

    `models` maps each name to a `ModelResult` or to its test scores by fold. `dataset_fields` and `protocol_fields`
    override the fields of `DatasetInfo` and `ProtocolConfig`.
    """
    model_results = {
        name: model if isinstance(model, ModelResult) else make_model_result(model) for name, model in models.items()
    }
    folds = next(iter(model_results.values())).folds
    default_dataset_fields = {
        "name": dataset,
        "fingerprint": f"{dataset}{finished}",
        "bare_fingerprint": dataset,
        "graphs": 100,
        "twins": 0.1,
    }
    default_protocol_fields = {
        "splits": "published",
        "sizes": [(10, 90)] * len(folds),
        "trials": len(folds[0].trials),
        "random_trials": 6,
        "repeats": 3,
        "epochs": 200,
        "seed": 0,
        "quick": False,
    }
    return Evaluation(
        experiment=f"{dataset}-{finished}",
        finished=finished,
        commands=[f"ntbench tune {dataset}"],
        versions={"ntbench": "0"},
        machine="a machine",
        data=DatasetInfo(**default_dataset_fields | (dataset_fields or {})),
        task=Task(("0", "1")),
        protocol=ProtocolConfig(**default_protocol_fields | protocol_fields),
        pairs=list(pairs),
        models=model_results,
    )


def make_experiments(*evaluations):
    """Return one `ExperimentReport` per evaluation, each without earlier evaluations."""
    return [ExperimentReport(evaluation, history=[evaluation]) for evaluation in evaluations]


def write_report_with_markup_names(output_directory):
    """Write a report of two experiments whose dataset and model names contain markup. Return its HTML path."""
    scores = {"a_b+": 0.75 + NOISE, "gin": CONSTANT_SCORES}
    evaluations = [make_evaluation(scores, pairs=[("a_b+", "gin")], dataset=name) for name in (MARKUP_NAME, "[-1")]
    return write_experiment_report(make_experiments(*evaluations), output_directory)
