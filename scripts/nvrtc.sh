#!/bin/sh
# Usage: nvrtc.sh BUILD VENV
# Prints the setting with which tdc finds NVRTC, or nothing if it needs none. Without a toolkit,
# NVIDIA's wheel is installed inside VENV; with INSTALL=no it only says what to run.
set -eu
: "${INSTALL:=no}"
build=$1 venv=$2 wheel=nvidia-cuda-nvrtc==13.0.88

LD_LIBRARY_PATH=$build/cudasim "$build/tdc" devices | grep -q '^NVRTC  */' && exit 0
folder=$(cd "$venv" && pwd)/nvrtc
library=$folder/nvidia/cu13/lib/libnvrtc.so.13
if [ ! -e "$library" ] && [ "$INSTALL" = no ]; then
    echo "error: the tests of the CUDA back end need NVRTC" >&2
    echo "Install it with: $venv/bin/pip install --target $folder $wheel" >&2
    exit 1
elif [ ! -e "$library" ]; then
    echo "Installing $wheel from PyPI into $folder (to opt out, run make with INSTALL=no)" >&2
    "$venv/bin/python" -m pip install -q --disable-pip-version-check --target "$folder" $wheel >&2
fi
echo "TD_NVRTC=$library"
