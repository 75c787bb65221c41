"""The lazy registration of the built-in models, and the rollback of a failed plug-in."""

import subprocess
import sys
from pathlib import Path

import pytest

import ntbench
from ntbench.errors import PluginError
from ntbench.models.plugins.plugin_files import load_plugin

# Only a new interpreter has not imported the built-in models. The script's first use of the registry is a plug-in that
# fails, because it takes a built-in name.
FIRST_USE_SCRIPT = """
import sys

import ntbench.models

assert "torch" not in sys.modules

from ntbench import NtbenchError, list_models, register_backbone
from ntbench.models.plugins.registry import registry_transaction

assert "ntbench.models.builtin" not in sys.modules
try:
    with registry_transaction():
        register_backbone("gin")(lambda width: None)
except NtbenchError as error:
    print(error)
print(*(model.name for model in list_models(installed=False)))
"""


def test_builtin_models_load_on_first_use_and_survive_a_rollback():
    process = subprocess.run([sys.executable, "-c", FIRST_USE_SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    message, names = process.stdout.splitlines()
    assert "'gin' is already the name of a built-in model" in message
    assert names.split() == [model.name for model in ntbench.list_models(installed=False)]


def test_load_plugin_rolls_back_the_registrations_of_a_failed_file():
    expected = ntbench.list_models()
    file = Path("layers.py")
    file.write_text("import ntbench\nntbench.register_backbone('half')(lambda width: None)\n1 / 0\n")
    with pytest.raises(PluginError, match="ZeroDivisionError"):
        load_plugin(file)
    assert ntbench.list_models() == expected
