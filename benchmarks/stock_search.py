"""The baseline for a search: stock DGL GIN, Optuna's TPE and median pruner at their defaults, and MLflow.

It has the budget and the ranges of `ntbench tune`, and uses ntbench only to read the data and for the loss and metric.
`python -m benchmarks.stock_search DATASET --splits FILE --workspace DIRECTORY` prints its test score as JSON.
"""

import argparse
import copy
import json
import math
from pathlib import Path
from statistics import fmean
from typing import Any

import mlflow
import numpy as np
import optuna
import torch
from torch import Tensor, nn

from benchmarks.stock_gin import StockGIN, convert_to_dgl
from ntbench import GraphSet, load_dataset
from ntbench.backend import dgl
from ntbench.data.graphs.folds import Fold, read_splits

_TRIAL_COUNT = 20
_REPEAT_COUNT = 3
_MAX_EPOCHS = 200
_EARLY_STOPPING_EPOCHS = 50


class StockSearch:
    """Searches the hyperparameters of a `StockGIN` on one fold."""

    def __init__(self, data: GraphSet, fold: Fold) -> None:
        self._fold = fold
        self._task = data.get_task()
        self._targets = data.get_labeled_subset(np.arange(len(data))).targets
        self._encoding = self._task.fit_target_encoding(self._targets[fold.train], self._targets[fold.validation])
        self._encoded_targets = torch.from_numpy(self._task.encode_targets(self._targets, self._encoding, None))
        self._graphs = convert_to_dgl(data)

    def run(self) -> float:
        """Return the mean test score of the best trial's repeats."""
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=0), pruner=optuna.pruners.MedianPruner()
        )
        study.optimize(self._run_trial, n_trials=_TRIAL_COUNT)
        models = [self._train(study.best_params, seed)[0] for seed in range(_REPEAT_COUNT)]
        return fmean(self._score(model, self._fold.test, study.best_params["batch_size"]) for model in models)

    def _run_trial(self, trial: optuna.Trial) -> float:
        trial.suggest_int("depth", 2, 6)
        trial.suggest_categorical("width", [32, 64, 128])
        trial.suggest_categorical("pooling", ["sum", "mean"])
        trial.suggest_float("dropout", 0.1, 0.6)
        trial.suggest_float("lr", 1e-3, 1e-2, log=True)
        trial.suggest_float("weight_decay", 1e-6, 1e-3, log=True)
        trial.suggest_categorical("batch_size", [32, 64, 128])
        _, signed_score = self._train(trial.params, _REPEAT_COUNT + trial.number, trial)
        return signed_score

    def _train(self, params: dict[str, Any], seed: int, trial: optuna.Trial | None = None) -> tuple[nn.Module, float]:
        """Return the model of the best epoch and its validation score, negated if it is an error."""
        torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        model = self._build_model(params)
        optimizer = torch.optim.Adam(model.parameters(), lr=params["lr"], weight_decay=params["weight_decay"])
        best_score = -math.inf
        best_epoch = 0
        best_model = model
        with mlflow.start_run():
            mlflow.log_params(params)
            for epoch in range(_MAX_EPOCHS):
                model.train()
                for graphs in _split_batches(rng.permutation(self._fold.train), params["batch_size"]):
                    loss = self._task.compute_loss(self._compute_outputs(model, graphs), self._encoded_targets[graphs])
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                score = self._task.sign * self._score(model, self._fold.validation, params["batch_size"])
                mlflow.log_metric("validation", score, step=epoch)
                if score > best_score:
                    best_score = score
                    best_epoch = epoch
                    best_model = copy.deepcopy(model)
                if trial:
                    trial.report(score, epoch)
                    if trial.should_prune():
                        raise optuna.TrialPruned
                if epoch - best_epoch >= _EARLY_STOPPING_EPOCHS:
                    break
        return best_model, best_score

    def _build_model(self, params: dict[str, Any]) -> nn.Module:
        input_size = self._graphs[0].ndata["x"].shape[1]
        output_size = len(self._task.classes or self._task.columns)
        pool = dgl.nn.AvgPooling() if params["pooling"] == "mean" else None
        return StockGIN(input_size, output_size, params["depth"], params["width"], None, pool, params["dropout"])

    @torch.no_grad()
    def _score(self, model: nn.Module, graphs: np.ndarray, batch_size: int) -> float:
        model.eval()
        outputs = torch.cat([self._compute_outputs(model, batch) for batch in _split_batches(graphs, batch_size)])
        return self._task.score(self._task.decode_outputs(outputs, self._encoding), self._targets[graphs])

    def _compute_outputs(self, model: nn.Module, graphs: np.ndarray) -> Tensor:
        return model(dgl.batch([self._graphs[index] for index in graphs]))


def _split_batches(graphs: np.ndarray, batch_size: int) -> list[np.ndarray]:
    return np.array_split(graphs, math.ceil(len(graphs) / batch_size))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stock_search")
    parser.add_argument("dataset")
    parser.add_argument("--splits", type=Path, required=True)
    parser.add_argument("--workspace", type=Path, required=True)
    arguments = parser.parse_args()

    arguments.workspace.mkdir(exist_ok=True)
    mlflow.set_tracking_uri(f"sqlite:///{arguments.workspace}/mlflow.db")
    data = load_dataset(arguments.dataset)
    scores = [StockSearch(data, fold).run() for fold in read_splits(arguments.splits, len(data))]
    print(json.dumps({"models": {"gin": {"mean": fmean(scores)}}}))


if __name__ == "__main__":
    main()
