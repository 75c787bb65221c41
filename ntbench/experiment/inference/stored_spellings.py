"""Records of format 1 can have several categories for one value, such as `TRUE` and `true`. Loading merges those."""

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.categories import MIN_TEXT_CODE, compute_exact_code
from ntbench.data.schema.column_values import factorize


def restore_stored_spellings(codes: np.ndarray, texts: np.ndarray, training_codes: np.ndarray) -> np.ndarray:
    """Replace each of `codes` with the code of its cell in `texts`, as written, if that is in `training_codes`."""
    spellings, spelling_indices = factorize(texts)
    written_codes = np.fromiter(map(compute_exact_code, spellings), np.int64)
    is_stored = (written_codes >= MIN_TEXT_CODE) & np.isin(written_codes, training_codes)
    return np.where(is_stored[spelling_indices], written_codes[spelling_indices], codes)


def get_feature_rows(data: GraphSet, level: str) -> np.ndarray:
    """Return the input row of each vertex or arc. An added reverse arc has the row of the listed one."""
    rows = data.provenance.vertex_rows if level == "vertex" else data.provenance.arc_rows
    assert rows is not None
    if level == "vertex" or data.directed:
        return rows
    sources, destinations = data.get_arcs()
    reverse_arcs = np.lexsort((destinations, sources))
    return np.where(rows < 0, rows[reverse_arcs], rows)
