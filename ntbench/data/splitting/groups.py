"""Finding the groups of items that a split must not divide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ntbench.data.graphs.array_ops import encode_vertex_pairs, find_first_occurrences, label_components
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.column_values import factorize

COMPONENT_NOUN = "connected components"

# Acyclic molecules share the empty scaffold. Above this fraction, its fold would leave too little training data.
_MAX_ACYCLIC_FRACTION = 0.5
# The items in components with a constant target, relative to those in the largest component with several targets.
_MIN_CONSTANT_RATIO = 0.5
_MAX_MIXED_FRACTION = 0.1  # a component with more of the items would overfill one of the default folds


@dataclass(frozen=True, eq=False)
class Grouping:
    """An assignment of items to groups, with the words that describe it in messages and records."""

    item_groups: np.ndarray  # [item_count] group ids
    noun: str  # what the groups are, in the plural
    source: str = "stratified"  # the `Partition.source` of folds that are generated from these groups
    title: str = ""  # completes "grouped by ..."; empty if only the task's units are kept together
    is_per_item: bool = False  # nothing ties two items together, so every item is its own group


def find_groups(data: GraphSet) -> Grouping:
    """Group the items that share a unit, a vertex pair, a component, a user's group id, a molecule or a scaffold.

    The user's group ids replace scaffolds. All other criteria apply together, and transitively.
    """
    unit_grouping = _group_by_unit(data)
    if component_grouping := group_by_component(data):
        item_groups = _merge_groups([unit_grouping.item_groups, component_grouping.item_groups])
        unit_grouping = replace(component_grouping, item_groups=item_groups)
    config = data.split_config
    if config.groups is not None:
        title = f"'{config.grouping}'"
        grouping = Grouping(config.groups, noun=f"groups of {title}", source="grouped", title=title)
    elif not data.smiles:
        return unit_grouping
    elif config.grouping == "molecule":
        grouping = _group_by_molecule(data, data.smiles)
    else:
        grouping = _group_by_scaffold(data, data.smiles)

    group_id_arrays = [unit_grouping.item_groups, grouping.item_groups]
    if data.smiles:
        group_id_arrays.append(_group_by_molecule(data, data.smiles).item_groups)
    return replace(grouping, item_groups=_merge_groups(group_id_arrays))


def group_by_component(data: GraphSet) -> Grouping | None:
    """Keep connected components whole if the target is a property of components, which their items would share.

    Return None if the components with a constant target are minor beside one with several targets, as in a citation
    network. Otherwise, every component is a group, except for large ones with several targets.
    """
    task = data.get_task()
    if task.unit == "graph" or data.targets is None:
        return None
    components = label_components(np.column_stack(data.get_arcs()), data.num_vertices).astype(np.int64)
    if data.edge_items:
        components = components[data.edge_items.endpoints[:, 0]]
    is_mixed = ~find_constant_groups(data, components)
    sizes = np.bincount(components[task.get_labeled_mask(data.targets)], minlength=len(is_mixed))

    constant_item_count = sizes[~is_mixed & (sizes > 1)].sum()
    if constant_item_count <= _MIN_CONSTANT_RATIO * sizes[is_mixed].max(initial=0):
        return None
    is_divided = is_mixed & (sizes > _MAX_MIXED_FRACTION * sizes.sum())
    item_groups = np.where(is_divided[components], len(sizes) + np.arange(len(components)), components)
    title = "connected component"
    if is_divided.any():
        title += f", except in those with several targets and over {_MAX_MIXED_FRACTION:.0%} of the {task.item_noun}"
    return Grouping(item_groups, noun=COMPONENT_NOUN, source="grouped", title=title)


def find_constant_groups(data: GraphSet, item_groups: np.ndarray) -> np.ndarray:
    """Return a mask, indexed by group id, of the groups whose labeled items all have the same targets."""
    assert data.targets is not None
    is_labeled = data.get_task().get_labeled_mask(data.targets)
    groups = item_groups[is_labeled]
    # NaN is replaced so that two missing targets compare equal.
    targets = np.nan_to_num(data.targets.reshape(len(item_groups), -1)[is_labeled], nan=np.inf)
    differs = (targets != targets[find_first_occurrences(groups)]).any(axis=1)
    return np.bincount(groups[differs], minlength=item_groups.max() + 1) == 0


def _group_by_unit(data: GraphSet) -> Grouping:
    """Keep the items of a unit together, and an edge together with its reverse."""
    task = data.get_task()
    if data.edge_items and task.unit == "edge" and task.one_way:
        pair_keys = encode_vertex_pairs(np.sort(data.edge_items.endpoints), data.num_vertices)
        _, pair_ids = np.unique(pair_keys, return_inverse=True)
        return Grouping(pair_ids, noun="pairs of vertices")
    item_units = data.get_item_units(np.arange(data.num_items))
    return Grouping(item_units, noun=task.unit_noun, is_per_item=task.unit == task.level)


def _group_by_molecule(data: GraphSet, smiles: tuple[str, ...]) -> Grouping:
    from ntbench.data.graphs.molecules import compute_molecule_keys  # deferred, because RDKit is optional

    molecule_ids = _get_item_ids(data, compute_molecule_keys(smiles, as_written=data.provenance.from_catalog).skeletons)
    return Grouping(molecule_ids, noun="distinct molecules", source="grouped", title="molecule")


def _group_by_scaffold(data: GraphSet, smiles: tuple[str, ...]) -> Grouping:
    from ntbench.data.graphs.molecules import compute_molecule_keys  # deferred, because RDKit is optional

    scaffolds = compute_molecule_keys(smiles, as_written=data.provenance.from_catalog).scaffolds
    group_ids = _get_item_ids(data, scaffolds)
    title = "Bemis-Murcko scaffold"
    item_graphs = data.get_item_graphs(np.arange(data.num_items))
    is_acyclic = np.array([not scaffold for scaffold in scaffolds])[item_graphs]
    if is_acyclic.mean() > _MAX_ACYCLIC_FRACTION:
        # The offset keeps molecule ids distinct from scaffold ids.
        molecule_ids = len(scaffolds) + _group_by_molecule(data, smiles).item_groups
        group_ids = np.where(is_acyclic, molecule_ids, group_ids)
        title += ", or by molecule where there is no ring"
    return Grouping(group_ids, noun="scaffolds", source="scaffold", title=title)


def _get_item_ids(data: GraphSet, graph_keys: Sequence[str]) -> np.ndarray:
    """Return an integer for each item, which is equal for items whose graphs have equal `graph_keys`."""
    _, graph_ids = factorize(graph_keys)
    return graph_ids[data.get_item_graphs(np.arange(data.num_items))]


def _merge_groups(group_id_arrays: list[np.ndarray]) -> np.ndarray:
    """Return the connected component of each item, where items are linked if they share an id in any array."""
    item_count = len(group_id_arrays[0])
    items = np.tile(np.arange(item_count), len(group_id_arrays))
    representatives = np.concatenate([find_first_occurrences(group_ids) for group_ids in group_id_arrays])
    return label_components(np.c_[items, representatives], item_count)
