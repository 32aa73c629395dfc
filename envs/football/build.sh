#!/usr/bin/env bash
# Builds the wheel of Google Research Football's engine with engine.patch, unless it is cached, and prints its path.
# Usage: build.sh PYTHON
set -euo pipefail

python=$(command -v "$1")
[[ $python == /* ]] || python=$PWD/$python
# The wheel links this system's Boost.Python, so it serves one system and one Python.
system=$(. /etc/os-release 2>/dev/null && echo "$ID-${VERSION_ID:-rolling}" || uname -s)
wheels=${XDG_CACHE_HOME:-$HOME/.cache}/manege/wheels/$system-$("$python" -c "import sys; print(sys.implementation.cache_tag)")
patch=$(dirname "$0")/engine.patch
# The version changes with the build, so that neither the cache nor pip keeps an earlier one.
version=2.10.2+manege.$(cat "$0" "$patch" | cksum | cut -d ' ' -f 1)
packages=(build-essential cmake patch python3-dev libgl1-mesa-dev libegl-dev libsdl2-{,image-,ttf-,gfx-}dev
          libboost-{python,thread,system,filesystem}-dev)

if command -v apt-get >/dev/null && ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
    if [[ $EUID != 0 ]]; then
        echo "The engine needs system packages. Run this, and then make football again:" >&2
        echo "    sudo apt-get install --no-install-recommends ${packages[*]}" >&2
        exit 2
    fi
    { apt-get update --quiet && apt-get install --quiet --yes --no-install-recommends "${packages[@]}"; } >&2
fi

if ! compgen -G "$wheels/gfootball-$version-*.whl" >/dev/null; then
    echo "Building the football engine. It takes about two minutes, once." >&2
    work=$(mktemp -d)
    trap 'rm -r "$work"' EXIT
    # Its build calls plain python3 and needs psutil there, so pip's own isolation fails.
    "$python" -m venv "$work/venv"
    export PATH=$work/venv/bin:$PATH
    pip install --quiet --upgrade pip setuptools wheel psutil >&2
    pip download --quiet --no-build-isolation --no-deps --no-binary gfootball --dest "$work" gfootball==2.10.2 >&2
    tar --extract --no-same-owner --file "$work/gfootball-2.10.2.tar.gz" --directory "$work"
    source=$work/gfootball-2.10.2
    patch --quiet --strip 1 --directory "$source" <"$patch" >&2
    sed -i.stock "s/version='2.10.2'/version='$version'/" "$source/setup.py"
    pip wheel --quiet --no-build-isolation --no-deps --no-cache-dir --wheel-dir "$work" "$source" >"$work/log" 2>&1 ||
        { cat "$work/log" >&2; exit 1; }
    mkdir -p "$wheels"
    mv "$work"/gfootball-*.whl "$wheels"
fi
compgen -G "$wheels/gfootball-$version-*.whl"
