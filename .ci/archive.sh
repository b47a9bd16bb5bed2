#!/usr/bin/env bash
# Makes the release archive of the test build's binaries, and unpacks it in $UNPACKED.
set -euo pipefail
source tests/outside/tools.sh

use_test_tools
use_sam
infra/release.py --binaries "$FUNCTIONS" --architecture "$ARCHITECTURE"
mkdir "$UNPACKED"{,-archive}
infra/archive.py --keep-dist --command "$CHANGEOVER" --out "$UNPACKED-archive"

cd "$UNPACKED-archive"
sha256sum --check ./*.sha256
tar -xzf ./*.tar.gz --strip-components=1 -C "$UNPACKED"
