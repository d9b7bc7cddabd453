#!/usr/bin/env bash
# VNN-COMP: run_instance.sh v1 CATEGORY ONNX VNNLIB RESULT TIMEOUT
set -euo pipefail
[ "$1" = v1 ] || { echo "expected the interface v1, found $1" >&2; exit 1; }
PATH="$(dirname "$0")/../../.venv/bin:$PATH"
nncert verify "$4" --network "$3" --result "$5" --timeout "$6" || echo error >"$5"
