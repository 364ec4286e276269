#!/bin/sh
# Usage: install.sh install|uninstall BUILD VERSION SOVERSION
# Copies what is built to $DESTDIR$PREFIX, or removes it from there. The libraries go in its folder
# $LIBDIR, and $STRIP takes the symbols off the programs.
set -eu
action=$1 build=$2 version=$3 soversion=$4
: "${DESTDIR:=}" "${PREFIX=/usr/local}" "${LIBDIR:=lib}" "${STRIP:=strip}"
# shellcheck disable=SC2088 # A shell leaves the tilde in `make PREFIX=~/x` alone.
case $PREFIX in '~' | '~/'*) PREFIX=$HOME${PREFIX#?} ;; esac
root=$DESTDIR$PREFIX
lib=${LIBDIR#"$PREFIX"/}
case $lib in /*)
    echo "error: LIBDIR must be a folder inside PREFIX, such as lib64, not $LIBDIR" >&2
    exit 1
    ;;
esac
up=$(echo "${lib%/}" | sed 's|[^/][^/]*|..|g') # From the libraries' folder to the prefix.
umask 022

# Usage: put PATH COMMAND...
# The command is given a path to write. A rename then leaves a running copy of the old file intact.
put() {
    path=$root/$1
    shift
    if [ "$action" = uninstall ]; then
        rm -f -- "$path"
    else
        mkdir -p -- "${path%/*}"
        rm -f -- "$path.new"
        "$@" "$path.new"
        mv -f -- "$path.new" "$path"
    fi
}

copy() { install -m 644 -- "$1" "$2"; }
copy_program() { install -m 755 -- "$1" "$2" && $STRIP -- "$2"; }
link_to() { ln -s -- "$1" "$2"; }
fill_in() {
    sed -e "s|@VERSION@|$version|g" -e "s|@SOVERSION@|$soversion|g" -e "s|@UP@|$up|g" "$1" >"$2"
}

put bin/tdc copy_program "$build/tdc"
for header in runtime/include/td/*.h; do put "include/td/${header##*/}" copy "$header"; done
put "$lib/libtdrt.a" copy "$build/lib/libtdrt.a"
if [ "$action" = uninstall ] || [ -f "$build/lib/libtdmpi.so" ]; then
    put "$lib/libtdmpi.so" copy_program "$build/lib/libtdmpi.so"
fi
for name in td tdrt; do
    put "$lib/lib$name.so.$version" copy_program "$build/lib/lib$name.so.$version"
    put "$lib/lib$name.so.$soversion" link_to "lib$name.so.$version"
    put "$lib/lib$name.so" link_to "lib$name.so.$soversion"
    put "$lib/pkgconfig/$name.pc" fill_in "mk/install/$name.pc"
done
for file in mk/install/*.cmake; do put "$lib/cmake/td/${file##*/}" fill_in "$file"; done
put share/man/man1/tdc.1 copy share/tdc.1
put share/bash-completion/completions/tdc copy share/tdc.bash
for page in $(ls README.md LICENSE docs/*.md docs/*.svg 2>/dev/null); do put "share/doc/tdc/$page" copy "$page"; done

if [ "$action" = uninstall ]; then
    for folder in include/td "$lib/cmake/td" share/doc/tdc/docs share/doc/tdc; do
        rmdir -- "$root/$folder" 2>/dev/null || true
    done
fi
