#!/usr/bin/env bash
# Sets up, builds, and runs the tests. Arguments go to CMake.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

install_dependencies tests
build_target all -DFUSEGRAD_TESTS=ON "$@"

# CTest's own summary counts skipped tests among those that passed, so this one replaces it.
status=0
# Suites share the cores, so their threads must sleep rather than spin while they wait.
OMP_WAIT_POLICY=passive ctest --test-dir "$build" --parallel "$(getconf _NPROCESSORS_ONLN)" \
    --output-on-failure --no-tests=error --output-junit results.xml |
    grep --line-buffered -v -e '^ *Start ' -e '% tests passed' || status=$?
count() { grep -c "<testcase .*status=\"$1\"" "$build/results.xml" || true; }
echo "suites: $(count run) passed, $(count fail) failed, $(count notrun) skipped"
exit "$status"
