#!/usr/bin/env bash
# VNN-COMP: prepare_instance.sh v1 CATEGORY ONNX VNNLIB. Nothing is prepared ahead of the run.
set -euo pipefail
[ "$1" = v1 ] || { echo "expected the interface v1, found $1" >&2; exit 1; }
