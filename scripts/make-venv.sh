#!/bin/sh
# Create the virtual environment $1 on the Python in .python-version, or else on a newer one.
set -eu
venv=$1
version=$(cat .python-version)

is_supported() {
    "$1" -c "import ensurepip, sys; sys.exit(sys.version_info < tuple(map(int, '$version'.split('.'))))" 2>/dev/null
}

if is_supported "$venv/bin/python"; then
    # An environment made by uv has no pip.
    "$venv/bin/python" -c "import pip" 2>/dev/null || "$venv/bin/python" -m ensurepip >/dev/null
    exit 0
fi
for python in ${PYTHON:-python$version python3 python3.15}; do
    if is_supported "$python"; then
        exec "$python" -m venv "$venv"
    fi
done
if command -v uv >/dev/null && uv venv --seed --python "$version" "$venv"; then
    exit 0
fi
if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/.python" --override-channels --channel conda-forge "python=$version"
    exec .python/bin/python -m venv "$venv"
fi
cat >&2 <<MESSAGE
ntbench needs Python $version or newer, with its venv module. Either:
  - install one (from python.org, or brew install python@$version),
  - name one that you have: make PYTHON=/path/to/python$version, or
  - install uv (https://docs.astral.sh/uv/) or micromamba, and make will fetch one.
MESSAGE
exit 1
