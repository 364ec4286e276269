#!/bin/sh
# Usage: venv.sh FOLDER REQUIREMENTS
# Brings a Python virtual environment up to date with a requirements file. With INSTALL=no it only
# says what to run.
set -eu
: "${PYTHON:=python3}" "${INSTALL:=no}"
folder=$1 requirements=$2

cmp -s "$requirements" "$folder/requirements.txt" && exit 0
if [ "$INSTALL" = no ]; then
    # An environment that someone else made will do, if it has everything.
    "$folder/bin/python" -m pip install -q --no-index --dry-run -r "$requirements" 2>/dev/null && exit 0
    echo "error: $folder lacks the Python packages of $requirements" >&2
    echo "Install them with: $PYTHON -m venv $folder && $folder/bin/pip install -r $requirements" >&2
    exit 1
fi

echo "Installing $requirements from PyPI into $folder (to opt out, run make with INSTALL=no)"
$PYTHON -m venv "$folder"
"$folder/bin/python" -m pip install -q --disable-pip-version-check -r "$requirements"
cp "$requirements" "$folder/requirements.txt"
