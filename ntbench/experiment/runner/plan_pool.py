"""The worker pool of a plan."""

from collections.abc import Sequence

from ntbench.experiment.execution.early_processes import EarlyProcesses
from ntbench.experiment.execution.jobs import TrainingResult
from ntbench.experiment.execution.pool import WorkerPool
from ntbench.experiment.execution.pool_factory import open_worker_pool
from ntbench.experiment.planning.plan import Plan


def open_plan_pool(
    plan: Plan, early_processes: EarlyProcesses, other_plans: Sequence[Plan] = ()
) -> WorkerPool[TrainingResult]:
    """Return the pool that runs the training jobs of `plan`. Use it as a context manager.

    `other_plans` have the same models and execution options. Their jobs have dataset indices from 1 on.
    """
    return open_worker_pool(
        plan.data,
        checksums={planned.model.name: planned.output_checksum for planned in plan.models},
        workers=plan.workers,
        max_jobs=plan.options.jobs,
        scheduler=plan.options.scheduler,
        user_modules=[module for planned in plan.models for module in planned.modules],
        early_processes=early_processes,
        other_graphs=[other_plan.data for other_plan in other_plans],
    )
