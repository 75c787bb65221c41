"""The context in which a worker runs its jobs."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.tasks.epoch import Epoch
from ntbench.models.checks.output_checksum import OutputChecksum
from ntbench.models.core.model import Model
from ntbench.models.core.params import ModelParams
from ntbench.models.core.preprocessing import get_preprocessing_key, preprocess

_MAX_CACHE_BYTES = 2**29
_DEFAULT_ENTRY_BYTES = _MAX_CACHE_BYTES // 4  # assumed for a cache entry without `nbytes`


@dataclass
class WorkerContext:
    """A worker's copy of the graphs, without targets, and an LRU cache of what models prepared from them.

    The threads of a GPU's worker share it, and use it only while they hold the host lock.
    """

    graphs: GraphSet
    unverified_checksums: dict[str, OutputChecksum] = field(default_factory=dict)  # the driver's, by plug-in name
    report_epoch: Callable[[Epoch], None] = lambda epoch: None  # receives each epoch of the running job
    other_graphs: Sequence[GraphSet] = ()  # the datasets from index 1 on, if several share the pool
    _dataset_index: int = 0
    _cache: OrderedDict[Hashable, Any] = field(default_factory=OrderedDict)

    def select_dataset(self, index: int) -> WorkerContext:
        """Return the context of a job on dataset `index`, which shares this one's cache. This one has index 0."""
        return replace(self, graphs=self.other_graphs[index - 1], _dataset_index=index) if index else self

    def verify_model(self, model: Model) -> None:
        """Check, once, that a plug-in computes the same outputs in this process as in the driver."""
        if model.name in self.unverified_checksums:
            self.unverified_checksums[model.name].verify_model(model)
            # Another thread may have verified it while the model had released the host lock.
            self.unverified_checksums.pop(model.name, None)

    def get_prepared(self, model: Model, params: ModelParams) -> Any:
        """Return the result of `model.prepare` for `params`, from the cache if possible."""
        self.verify_model(model)
        key = self._dataset_index, get_preprocessing_key(model, params)
        if key not in self._cache:
            self._cache[key] = preprocess(model, self.graphs, params)
        self._cache.move_to_end(key)
        while len(self._cache) > 1 and self._count_cached_bytes() > _MAX_CACHE_BYTES:
            self._cache.popitem(last=False)
        return self._cache[key]

    def _count_cached_bytes(self) -> int:
        return sum(getattr(prepared, "nbytes", _DEFAULT_ENTRY_BYTES) for prepared in self._cache.values())
