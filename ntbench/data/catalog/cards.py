"""Dataset cards: the YAML files in `datasets/` that give each dataset's source, size and citation."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import yaml

from ntbench.data.catalog.download import ArchiveDownload, Download
from ntbench.data.schema.options import FeatureChoice
from ntbench.utils.validation import FrozenModel


class PublishedScore(FrozenModel):
    """A model's test score from the literature. The field names are keys in stored records."""

    model: str
    score: float
    source: str  # the citation


class BenchmarkFiles(FrozenModel):
    """The files of a dataset that has a reader of its own."""

    reader: str  # a key of BENCHMARK_READERS
    files: tuple[Download | ArchiveDownload, ...]


class Card(FrozenModel):
    """The catalog entry of one dataset. The field names are the keys of its YAML file."""

    name: str
    about: str  # a one-line description
    credit: str  # the citation
    source: Download | ArchiveDownload | BenchmarkFiles | str  # a string is a key of GENERATORS
    counts: dict[str, int]  # the expected result of `GraphSet.get_counts`
    features: FeatureChoice  # the default, which is what the published results used
    metric: str  # the default for the card's task, however skewed its classes are
    target: str | None = None  # the target column, if the source is a table
    suite: str | None = None  # the name of the suite that the dataset is a member of
    recipe: str | None = None  # the name of a file in search_spaces/recipes/
    takes_radius: bool = False  # the name NAME-N generates the dataset with radius N
    splits: Download | None = None  # the published folds
    has_official_split: bool = False  # the folds that `source` includes are the published ones
    published: tuple[PublishedScore, ...] = ()  # scores on the published folds


class _SuiteMember(FrozenModel):
    """What distinguishes one dataset of a suite from the others."""

    name: str
    about: str
    sha256: str
    counts: dict[str, int]
    scores: tuple[float, ...]  # one per entry of the suite's `published`


class Suite(NamedTuple):
    """Datasets that are benchmarked together. One YAML file defines them all, as a card with the key `members`."""

    summary: Card  # its counts are sums over the members, and its published scores are means; it cannot be loaded
    members: tuple[Card, ...]


@cache
def list_datasets() -> tuple[Card, ...]:
    """Return the cards of all datasets in the catalog, including the members of suites, sorted by name."""
    cards = [Card.parse(fields) for fields in _read_card_files() if "members" not in fields]
    cards += [member for suite in list_suites() for member in suite.members]
    return tuple(sorted(cards, key=lambda card: card.name.lower()))


@cache
def list_suites() -> tuple[Suite, ...]:
    """Return the suites in the catalog."""
    return tuple(_parse_suite(**fields) for fields in _read_card_files() if "members" in fields)


def find_card(name: str) -> Card | None:
    """Return the card with this `name` in any letter case, or None if there is none."""
    return next((card for card in list_datasets() if card.name.lower() == name.lower()), None)


def find_suite(name: str) -> tuple[str, ...] | None:
    """Return the names of the members of the suite with this `name` in any letter case, or None if there is none."""
    for suite in list_suites():
        if suite.summary.name.lower() == name.lower():
            return tuple(member.name for member in suite.members)
    return None


@cache
def _read_card_files() -> list[dict[str, Any]]:
    card_files = [file for file in files("ntbench.datasets").iterdir() if file.name.endswith(".yaml")]
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [yaml.load(file.read_text("utf-8"), loader) for file in card_files]


def _parse_suite(members: list[dict[str, Any]], **fields: Any) -> Suite:
    summary = Card.parse(fields)
    return Suite(summary, tuple(_build_member_card(summary, _SuiteMember.parse(member)) for member in members))


def _build_member_card(summary: Card, member: _SuiteMember) -> Card:
    """Return the card of `member`. Its name replaces `{name}` in the path and URL of the suite's one file."""
    assert isinstance(summary.source, BenchmarkFiles)
    (template,) = summary.source.files
    assert isinstance(template, Download)
    download = Download(
        file=template.file.format(name=member.name), url=template.url.format(name=member.name), sha256=member.sha256
    )
    published = [
        mean.model_copy(update={"score": score}) for mean, score in zip(summary.published, member.scores, strict=True)
    ]
    return summary.model_copy(
        update={
            "name": member.name,
            "about": member.about,
            "source": BenchmarkFiles(reader=summary.source.reader, files=(download,)),
            "counts": member.counts,
            "published": tuple(published),
            "suite": summary.name,
        }
    )
