#!/usr/bin/env bash
# Import every module of ntbench on Python 3.12, which many GPU images have. Unlike Python 3.14, it evaluates annotations
# when a function or class is defined. ntbench is not installed, since it requires a newer Python.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
environment=$scratch/environment
python=$environment/bin/python
unset PYTHONPATH

tools=$scratch/tools/bin
sh scripts/make-venv.sh "$scratch/tools"
"$tools/pip" --quiet install uv

# pyenv's `python3.12` runs only if that version is selected. Without micromamba, uv downloads a missing interpreter.
if ! interpreter=$(PYENV_VERSION=3.12 "$tools/uv" python find --system 3.12 2>/dev/null); then
    interpreter=3.12
    if command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$scratch/conda" --override-channels --channel conda-forge python=3.12
        interpreter=$scratch/conda/bin/python
    fi
fi
PYENV_VERSION=3.12 "$tools/uv" --quiet venv --python "$interpreter" "$environment"

"$python" >"$scratch/requirements.txt" <<'PYTHON'
from configparser import ConfigParser

config = ConfigParser()
config.read("setup.cfg")
extras = config["options.extras_require"]
print(config["options"]["install_requires"], extras["chem"], extras["cluster"])
PYTHON
install_packages() { "$tools/uv" --quiet pip install --python "$python" --constraint constraints.txt "$@"; }
install_packages --requirement "$scratch/requirements.txt"
install_packages --no-deps "dgl==$(sed -n 's/^DGL_VERSION = "\(.*\)"/\1/p' setup.py)"

# setup.cfg maps the two data directories into the package.
cd "$scratch"
cp -R "$checkout/ntbench" .
cp -R "$checkout/datasets" "$checkout/search_spaces" ntbench
"$python" <<'PYTHON'
import platform
from importlib import import_module
from pathlib import Path

# Importing this module turns the process into a fork server.
FORK_SERVER_PRELOAD = Path("ntbench/experiment/execution/preload.py")

paths = sorted(Path("ntbench").rglob("*.py"))
paths.remove(FORK_SERVER_PRELOAD)
for path in paths:
    import_module(".".join(path.with_suffix("").parts).removesuffix(".__init__"))
print(f"Imported {len(paths)} modules on Python {platform.python_version()}.")
PYTHON
