"""Dataset files for tests: written in equivalent notations, or with random mutations."""

import random
import re
import shutil
import zipfile
from pathlib import Path

from ntbench import NtbenchError, describe, load_dataset
from tests.helpers.graphs import zip_directory

_MUTATION_CHARACTERS = '019,;.-e \t\n"xinfaC(_>\x00\x0cé'
_MAX_MUTATION_LENGTH = 4


def _convert_header(text, convert):
    header, line_end, body = text.partition("\n")
    return convert(header) + line_end + body


def _add_title(text, padding):
    delimiter_count = text.partition("\n")[0].count(",")
    return f"Results of the screen{padding * delimiter_count}\n\n{text}"


def _use_decimal_commas(text):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text)


# Each function rewrites a comma-separated table whose cells contain no comma, without changing its meaning.
TABLE_VARIANTS = {
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons and decimal commas": lambda text: _use_decimal_commas(text.replace(",", ";")),
    "tabs and decimal commas": lambda text: _use_decimal_commas(text.replace(",", "\t")),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "all quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n", 2) + "\n\n",
    "no last line end": str.rstrip,
    "trailing delimiter": lambda text: text.replace("\n", ",\n"),
    "title": lambda text: _add_title(text, padding=""),
    "padded title": lambda text: _add_title(text, padding=","),
    "upper-case header": lambda text: _convert_header(text, str.upper),
    "title-case header": lambda text: _convert_header(text, str.title),
}


def write_files(directory, files, transform=str):
    """Recreate `directory` with `files`, which maps paths to text, bytes, or None for no file.

    `transform` is applied to each text.
    """
    shutil.rmtree(directory, ignore_errors=True)
    for name, content in files.items():
        if content is not None:
            path = Path(directory, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(transform(content).encode() if isinstance(content, str) else content)
    return Path(directory)


def zip_like_macos(directory):
    """Zip `directory` with a resource fork for each file, as the macOS Finder does."""
    path = zip_directory(directory)
    with zipfile.ZipFile(path, "a") as archive:
        for member in map(Path, archive.namelist()):
            archive.writestr(f"__MACOSX/{member.parent}/._{member.name}", b"\0\5")
    return path


def replace_random_bytes(content, rng):
    """Replace a few adjacent bytes of `content` with a few random characters."""
    start = rng.randint(0, len(content))
    stop = start + rng.randint(0, _MAX_MUTATION_LENGTH)
    inserted = "".join(rng.choices(_MUTATION_CHARACTERS, k=rng.randint(0, _MAX_MUTATION_LENGTH)))
    return content[:start] + inserted.encode() + content[stop:]


def load_mutants(path, mutant_count, mutate=replace_random_bytes, **options):
    """Load the file or directory `path` repeatedly, each time with one mutated file. Return `(datasets, errors)`.

    The original must load. Each mutant must yield a consistent dataset or an `NtbenchError`, and both must occur.
    """
    _check_consistency(load_dataset(path, **options))
    files = [path] if path.is_file() else sorted(file for file in path.rglob("*") if file.is_file())
    rng = random.Random(0)
    datasets = []
    errors = []
    for _ in range(mutant_count):
        file = rng.choice(files)
        original = file.read_bytes()
        mutant = mutate(original, rng)
        if mutant == original:
            continue
        print(f"{file}: {mutant!r}")  # pytest shows this if the test fails.
        file.write_bytes(mutant)
        try:
            dataset = load_dataset(path, **options)
        except NtbenchError as error:
            errors.append(error)
        else:
            _check_consistency(dataset)
            datasets.append(dataset)
        file.write_bytes(original)
    assert datasets, "Every mutant was rejected."
    assert errors, "No mutant was rejected."
    return datasets, errors


def _check_consistency(dataset):
    assert dataset.num_vertices > 0
    assert len(dataset.vertex_features.labels) == dataset.num_vertices
    assert describe(dataset)["vertices"] == dataset.num_vertices
