"""The code examples, model tables and links in the documentation."""

import re
from pathlib import Path

import pytest
import yaml

import ntbench
from ntbench.experiment.planning.options import TuneOptions
from ntbench.experiment.planning.plan import make_plan
from tests.helpers.experiments import DATA

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("reports/*.md"))]
LOCAL_LINK_PATTERN = re.compile(r"\]\((?!http)(?P<path>[^)#]*)#?(?P<anchor>[^)]*)\)")
HEADING_PATTERN = re.compile(r"^#+ (.*)", re.MULTILINE)


@pytest.fixture(autouse=True)
def single_core(monkeypatch):
    """Make the examples train in this process, because starting workers takes longer than the training."""
    monkeypatch.setattr("ntbench.models.training.devices.get_available_cores", lambda: 1)


def limit_tune_epochs(monkeypatch, max_epochs):
    """Shorten the examples' calls of `ntbench.tune`. Their other arguments stay as documented."""
    original_tune = ntbench.tune

    def tune_briefly(*args, epochs, **options):
        return original_tune(*args, epochs=min(epochs, max_epochs), **options)

    monkeypatch.setattr(ntbench, "tune", tune_briefly)


def read_code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_python_blocks(page):
    """Run the Python blocks of `page` in order, and return their global variables."""
    namespace = {"__name__": "tutorial"}
    exec("\n".join(read_code_blocks(page, "python")), namespace)
    return namespace


def read_anchors(path):
    """Return the anchors that GitHub generates for the headings of a Markdown file."""
    headings = HEADING_PATTERN.findall(path.read_text())
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_python_page_examples_run_in_order(monkeypatch):
    limit_tune_epochs(monkeypatch, max_epochs=8)
    namespace = run_python_blocks("docs/python.md")
    assert namespace["result"].verdict.startswith("dag-mlp is ahead of gin")
    assert namespace["logits"].shape == (3, 10)
    assert namespace["triangle_and_edge"].num_edges == 4


def test_backbone_tutorial_examples_run_in_order(monkeypatch):
    limit_tune_epochs(monkeypatch, max_epochs=1)
    namespace = run_python_blocks("docs/backbones.md")
    assert list(namespace["result"].models) == ["dag-my-gat", "my-gat"]
    ntbench.check_backbone("gated")


def test_expressivity_example_gives_documented_separation():
    separation = run_python_blocks("docs/expressivity.md")["found"]["separation"]
    assert separation["k"] == 0
    assert separation["depth"] == 2


def test_model_tables_list_every_builtin_model():
    text = (ROOT / "docs/models.md").read_text() + (ROOT / "docs/higher-order.md").read_text()
    missing_names = [model.name for model in ntbench.list_models(installed=False) if f"| `{model.name}` |" not in text]
    assert missing_names == []


def test_search_space_example_is_valid():
    (yaml_text,) = read_code_blocks("docs/protocol.md", "yaml")
    dag_mlp, gin = make_plan(DATA, TuneOptions(space=yaml.safe_load(yaml_text))).models
    assert dag_mlp.space.searched["depth"].high == 5
    assert gin.space.searched["depth"].high == 3


def test_recipe_example_is_valid():
    (yaml_text,) = read_code_blocks("docs/recipes.md", "yaml")
    Path("recipe.yaml").write_text(yaml_text)
    plan = make_plan(DATA, TuneOptions(recipe="recipe.yaml"))
    assert plan.epochs == 300
    assert [planned.initial_params.lr_schedule for planned in plan.models] == ["cosine", "cosine"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_local_links_resolve(page):
    for link in LOCAL_LINK_PATTERN.finditer(page.read_text()):
        linked_path = page.parent / link["path"] if link["path"] else page
        assert linked_path.exists()
        if link["anchor"]:
            assert link["anchor"] in read_anchors(linked_path)
