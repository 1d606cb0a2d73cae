#!/bin/sh
# Create the virtual environment .venv beside this script, and install ShapePrior in it.
# Usage: ./install.sh [EXTRAS]    such as test,dask; the default is test. Set PYTHON to choose the interpreter.
set -eu
cd "$(dirname "$0")"

is_supported() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null
}

find_python() {
    for candidate in "python$(cat .python-version)" python3 python3.14 python3.13 python3.12; do
        if is_supported "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    echo python3
}

if [ ! -x .venv/bin/pip ] || ! is_supported .venv/bin/python; then
    python=${PYTHON:-$(find_python)}
    if ! is_supported "$python"; then
        echo "ShapePrior needs Python 3.12 or later, and $python is older or missing. Install one, or set PYTHON." >&2
        exit 1
    fi
    "$python" -m venv --clear .venv
fi
echo "Installing ShapePrior and its dependencies into .venv ($(.venv/bin/python --version))" >&2
.venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[${1:-test}]"
