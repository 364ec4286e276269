#!/bin/sh
# Usage: pack.sh BUILD PYTHON NAME
# Packs BUILD/NAME.tar.xz: what `run` needs on a machine with no LLVM and no network.
set -eu
build=$1 python=$2 name=$3
here=$(dirname "$0") root=$build/bundle/$name
: "${STRIP:=strip}"

copy_sources() {
    find "$@" -type f ! -name '*.pyc' | tar -cf - -T - | tar -xf - -C "$root"
}

# The generator of random programs comes with Criterion, and all that it loads but the C library.
copy_programs() {
    mkdir -p "$root/build/criterion"
    $STRIP "$build/tdc" -o "$root/build/tdc"
    $STRIP "$build/tests" -o "$root/build/criterion/tests"
    cp -r "$build/python" "$root/build/"
    ldd "$build/tests" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|resolv)\./ { print $3 }' |
        xargs -I {} cp {} "$root/build/criterion/"
    install -m 755 "$here/criterion" "$root/build/tests"
}

install_into() {
    folder=$1
    shift
    "$python" -m pip install -q --disable-pip-version-check --no-compile --root-user-action=ignore \
        --only-binary=:all: --target "$folder" "$@"
}

# ml_dtypes has an extension for each version of Python, and they can lie side by side.
vendor_packages() {
    install_into "$root/vendor" pytest pytest-xdist safetensors
    for version in 3.11 3.12 3.13 3.14; do
        install_into "$build/bundle/$version" --no-deps --python-version $version ml_dtypes
        cp -rn "$build/bundle/$version/." "$root/vendor/"
    done
    find "$root/vendor/ml_dtypes" -name '*.so' -exec $STRIP {} +
    rm -rf "$root/vendor/bin"
}

rm -rf "$build/bundle"
mkdir -p "$root"
copy_sources bench docs pyproject.toml tests/*.py tests/cuda tests/generators tests/lang \
    tests/random compiler/cuda/nvrtc_api.h runtime/cuda/*.h runtime/dist/nccl.h
copy_programs
vendor_packages
install -m 755 "$here/run" "$root/run"

# Three programs hold LLVM. A dictionary that reaches from one to the next stores much of it once.
tar -C "$build/bundle" --sort=name --owner=0 --group=0 --numeric-owner -cf "$root.tar" "$name"
xz --stdout --threads=1 --lzma2=preset=1,dict=128MiB "$root.tar" >"$build/$name.tar.xz"
rm -rf "$build/bundle"
echo "Packed $build/$name.tar.xz. On the GPU's machine: tar xf $name.tar.xz && $name/run"
