"""The arrays of a GraphSet as plain lists, for comparison with literals."""


def list_arcs(dataset):
    sources, destinations = dataset.get_arcs()
    return sorted(zip(sources.tolist(), destinations.tolist(), strict=True))


def list_feature_rows(features):
    """Return the discrete and then the continuous features of each vertex or arc."""
    return [[*features.categories[label].tolist(), *features.attributes[label].tolist()] for label in features.labels]


def list_input_names(dataset, level):
    return [column.name for column in dataset.provenance.inputs[level]]


def list_folds(folds):
    """Return the training, validation and test indices of each fold."""
    return [[fold.train.tolist(), fold.validation.tolist(), fold.test.tolist()] for fold in folds]
