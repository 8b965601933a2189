#!/usr/bin/env bash
# Packs this package and its dependencies for spark-submit's --archives.
#
#   [PYTHON=/usr/bin/python3.11] runners/pack_environment.sh ARCHIVE.tar.gz [more arguments for pip install]
#
# The archive links to PYTHON and does not hold it: every node needs that interpreter at the same path.
# PySpark is left out, since Spark ships its own.
set -euo pipefail

archive=${1:?usage: pack_environment.sh ARCHIVE.tar.gz [more arguments for pip install]}
shift
mkdir -p "$(dirname "$archive")"
work=$(mktemp -d "$archive.XXXXXX")
trap 'rm -rf "$work"' EXIT

# A link to a virtual environment's own python would lead nowhere on the nodes.
interpreter=$("${PYTHON:-python3}" -c 'import os, sys; print(os.path.realpath(sys.executable))')
"$interpreter" -m venv "$work/environment"
"$work/environment/bin/python" -m pip install --quiet "$(cd "$(dirname "$0")/.." && pwd)" "$@"
tar -C "$work/environment" -cf - . | gzip -1 > "$work/archive"
mv "$work/archive" "$archive"
echo "Wrote $archive. Every node needs $interpreter."
