#!/bin/sh
# Installs fedid under /install, with the locked dependencies of pyproject.toml's group `image-$1`.
set -eu

uv export --quiet --frozen --only-group "image-$1" --output-file /tmp/requirements.txt
uv pip install --prefix /install --no-deps --require-hashes --requirement /tmp/requirements.txt
uv pip install --prefix /install --no-deps .
