#!/usr/bin/env bash
# Sets up, builds, and runs `fusegrad train` with this script's arguments.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

install_dependencies program
has_module check && tests=ON || tests=OFF
build_target cli -DFUSEGRAD_TESTS="$tests"
exec "$build/fusegrad" train "$@"
