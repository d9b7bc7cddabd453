#!/usr/bin/env bash
# VNN-COMP: install_tool.sh v1
set -euo pipefail
make -C "$(dirname "$0")/../.." install
