#!/bin/sh
# Usage: packages.sh GROUP...
# Finds the Debian packages that the groups (those of missing_from) need and this machine
# lacks. Installs them, or with INSTALL=no names them and fails.
set -eu
: "${CC:=cc}" "${LLVM_CONFIG:=llvm-config-19}" "${PYTHON:=python3}" "${INSTALL:=no}"

has_program() { command -v "$1" >/dev/null 2>&1; }
has_library() { case $($CC -print-file-name="$1" 2>/dev/null) in /*) ;; *) return 1 ;; esac; }
has_llvm() { [ -f "$($LLVM_CONFIG --libdir 2>/dev/null)/libLLVMCore.a" ]; }
has_python() { $PYTHON -c "$1" 2>/dev/null; }

llvm_package() {
    case $LLVM_CONFIG in
    *llvm-config-[0-9]*) echo "llvm-${LLVM_CONFIG##*-}-dev" ;;
    *) echo llvm-19-dev ;;
    esac
}

missing_from() {
    case $1 in
    build)
        has_program "${CC%% *}" || echo gcc
        has_library libc.so || echo libc6-dev
        has_library libstdc++.a || echo g++
        has_library libz.so || echo zlib1g-dev
        has_library libzstd.so || echo libzstd-dev
        has_library libedit.a || echo libedit-dev
        has_library libjansson.a || echo libjansson-dev
        has_library libpng.a || echo libpng-dev
        has_program re2c || echo re2c
        has_llvm || llvm_package
        ;;
    test)
        has_library libcriterion.so || echo libcriterion-dev
        has_program cmake || echo cmake
        has_program pkg-config || echo pkg-config
        has_program xz || echo xz-utils
        [ -f /usr/share/i18n/locales/de_DE ] || echo locales
        ;;
    python) has_python 'import ensurepip, venv' || echo python3-venv ;;
    mpi)
        has_program mpicc || echo libopenmpi-dev
        has_program mpirun || echo openmpi-bin
        ;;
    aarch64)
        has_program aarch64-linux-gnu-gcc || echo gcc-aarch64-linux-gnu
        [ -f /usr/aarch64-linux-gnu/include/stdio.h ] || echo libc6-dev-arm64-cross
        has_program qemu-aarch64 || echo qemu-user
        ;;
    fuzz)
        has_program clang-14 || echo clang-14
        ls /usr/lib/llvm-14/lib/clang/*/lib/linux/*fuzzer* >/dev/null 2>&1 || echo libclang-rt-14-dev
        ;;
    lint)
        has_program clang-format-14 || echo clang-format-14
        has_program clang-tidy-14 || echo clang-tidy-14
        ;;
    extension | bench) # torch.compile builds Python extensions too.
        has_python 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' ||
            echo python3-dev
        ;;
    esac
}

missing() { for group; do missing_from "$group"; done | tr '\n' ' ' | sed 's/ $//'; }

give_up() {
    echo "error: these Debian packages are missing: $packages" >&2
    echo "$1" >&2
    exit 1
}

packages=$(missing "$@")
[ -n "$packages" ] || exit 0
[ "$INSTALL" != no ] || give_up "Install them with: sudo apt-get install $packages"
has_program apt-get || give_up "There is no apt-get here: install your system's equivalents."
sudo=
if [ "$(id -u)" != 0 ]; then
    has_program sudo || give_up "There is no sudo here. As root, run: apt-get install $packages"
    sudo=sudo
fi

echo "Installing with ${sudo:+sudo }apt-get: $packages (to opt out, run make with INSTALL=no)"
$sudo apt-get update -qq
# shellcheck disable=SC2086 # One word a package.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
packages=$(missing "$@")
[ -z "$packages" ] || give_up "They were installed, but cannot be found: check CC, LLVM_CONFIG and PYTHON."
