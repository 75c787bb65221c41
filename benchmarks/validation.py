"""Train a configuration without scoring the test set: `python -m benchmarks.validation DATA MODEL [KEY=VALUE]...`.

`ntbench train` always scores it, so use this to choose a recipe. The values override the dataset's recipe.
"""

import argparse
import time

import ntbench
from benchmarks.measurement import run_in_worker
from ntbench.data.tasks.epoch import Epoch
from ntbench.experiment.planning.options import TrainOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.models.core.model import FitContext
from ntbench.models.core.preprocessing import preprocess


def measure_validation_score(data_name: str, options: TrainOptions) -> str:
    """Fit the model of `options` on the first fold, and describe its validation scores and its cost."""
    data = ntbench.load_dataset(data_name)
    plan = make_plan(data, options)
    (planned_model,) = plan.models
    model = planned_model.model
    params = model.Params.parse(planned_model.cells[0].params)
    train = data.get_labeled_subset(plan.folds[0].train)
    validation = data.get_labeled_subset(plan.folds[0].validation)
    context = FitContext(plan.task, train, validation, plan.epochs, options.seed)

    start_time = time.process_time()
    curve: list[Epoch] = []
    fitted = model.fit(preprocess(model, data.without_targets(), params), params, context, curve.append)
    return (
        f"validation {plan.task.metric}: {curve[-1].validation_score:.4f} at the last epoch, and "
        f"{curve[fitted.epoch - 1].validation_score:.4f} at the selected epoch {fitted.epoch}; "
        f"{fitted.parameters:,} parameters; {time.process_time() - start_time:.0f} CPU seconds"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.validation")
    parser.add_argument("data")
    parser.add_argument("model")
    parser.add_argument("values", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    options = TrainOptions(
        models=(arguments.model,),
        no_baseline=True,
        set=dict(value.split("=", 1) for value in arguments.values),
        epochs=arguments.epochs,
        seed=arguments.seed,
    )
    print(run_in_worker(measure_validation_score, arguments.data, options))


if __name__ == "__main__":
    main()
