#!/bin/sh
# Gets uv, a Python that OpenFHE supports, and the locked dependencies, into .tools and .venv.
set -eu
cd "$(dirname "$0")/.."

fail() {
    echo "$1" >&2
    exit 2
}

glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null | cut -d. -f2)
[ "$(uname -sm)" = "Linux x86_64" ] && [ "${glibc:-0}" -ge 35 ] ||
    fail "fedid needs x86-64 Linux with glibc 2.35 or later, because OpenFHE has wheels for nothing else."
PATH="$PATH:/sbin" ldconfig -p | grep -q libgomp.so.1 ||
    fail "OpenFHE needs the OpenMP runtime: install the package libgomp1 (or libgomp)."

uv=.tools/uv/bin/uv
if [ ! -x $uv ]; then
    mkdir -p .tools
    uv_version=0.14.0
    # Debian's Python may come without pip or without venv, so either will do.
    python3 -m pip install --quiet --target .tools/uv uv==$uv_version >.tools/uv.log 2>&1 ||
        { python3 -m venv .tools/uv && .tools/uv/bin/pip install --quiet uv==$uv_version; } ||
        fail "Can't install uv: python3 needs its pip or its venv module, and the network."
fi

# OpenFHE's wheel for Python 3.12 needs glibc 2.38.
versions="3.10"
[ "$glibc" -lt 38 ] || versions="3.12 3.10"

# uv trips on pyenv's shims, so it is given an interpreter's own path.
find_python() {
    for version in $versions; do
        for candidate in "python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python; do
            "$candidate" -c "import sys; print(sys.executable)" 2>/dev/null && return
        done
    done
    return 1
}

if [ ! -x .venv/bin/python ]; then
    if python=$(find_python); then
        $uv venv --quiet --python "$python"
    else
        $uv venv --quiet --managed-python --python "${versions%% *}"
    fi
fi
$uv sync --frozen --inexact --python .venv/bin/python "$@"
# An editable install leaves our own code uncompiled, which would slow every command's start.
.venv/bin/python -m compileall -q protos core keyauthority services agencies models tools cli
