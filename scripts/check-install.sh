#!/usr/bin/env bash
# Install the built wheel into $1, a new environment without pip, and run it with worker processes outside the checkout.
# The wheel is built from the source distribution, and an install from a git URL must give the same files.
set -euo pipefail
rm -rf "$1"
mkdir -p "$1"
environment=$(cd "$1" && pwd)
python=$environment/bin/python
checkout=$PWD
pinned=(--constraint "$checkout/constraints.txt")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH

tools=$scratch/tools/bin
sh scripts/make-venv.sh "$scratch/tools"
"$tools/pip" --quiet install build uv
"$tools/uv" --quiet venv --python "$tools/python" "$environment"

pip() { "$tools/pip" --quiet --python "$python" "$@"; }
# uv unpacks torch's gigabytes on every core, but it ignores pip's configuration.
install_packages() { "$tools/uv" --quiet pip install --python "$python" "$@" || pip install "$@"; }

# Create a repository from the working tree, uncommitted changes included.
mkdir "$scratch/source"
tar -c --exclude __pycache__ README.md pyproject.toml setup.cfg setup.py licenses ntbench datasets search_spaces |
    tar -x -C "$scratch/source"
git -C "$scratch/source" init --quiet
git -C "$scratch/source" add .
git -C "$scratch/source" -c user.name=ci -c user.email=ci@localhost commit --quiet --message "The working tree"
cd "$scratch"

install_packages --no-deps --target from-git "git+file://$scratch/source" &
from_git=$!
"$tools/python" -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }
wheel=$(echo "$scratch"/dist/ntbench-*.whl)
install_packages "${pinned[@]}" "$wheel"
wait $from_git
rm -rf source
site_packages=$(echo "$environment"/lib/python*/site-packages)
test ! -e "$site_packages/pip"
for name in ntbench _ntbench_dgl _ntbench_dgl.pth _ntbench_dgl/DGL-LICENSE; do
    diff --recursive --exclude __pycache__ "from-git/$name" "$site_packages/$name"
done

# `import dgl` must work first, print nothing, and write nothing to the home directory.
mkdir home
import_output=$(env -u DGLBACKEND HOME="$scratch/home" "$python" -c "import dgl, ntbench.backend" 2>&1) || true
diff /dev/null <(printf %s "$import_output"; ls -A home)

"$environment/bin/ntbench" tune --folds 2 --trials 1 --epochs 3 --jobs 2
compgen -G "ntbench-runs/experiments/*/report/report.html"
test -s ntbench-runs/mlflow.db

# Without an extra, the error must say how to install it.
printf 'smiles,y\nCCO,1\n' >molecules.csv
error_output=$("$environment/bin/ntbench" datasets molecules.csv 2>&1 || true)
grep -F "pip install '.[chem]'" <<<"$error_output"

# Keep the libraries for `make`, and Numba's cache too: it is keyed by the content of the source.
install_packages "${pinned[@]}" "${wheel}[chem,cluster,dev]"
(cd "$site_packages" && find ntbench -name '*.nb[ic]' -exec cp --parents --target-directory "$checkout" {} +)
pip uninstall --yes ntbench
diff /dev/null <(compgen -G "$site_packages/_ntbench_dgl*")
# The files that pip leaves behind would shadow an editable install.
rm -rf "$site_packages/ntbench"
