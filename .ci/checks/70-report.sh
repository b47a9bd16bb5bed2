#!/usr/bin/env bash
# Renders the report of 12 and of 1,000 instances in headless Chromium, in light and in dark.
# The pages and screenshots stay in $TOOLS/report.
set -euo pipefail

if ! command -v chromium >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi

mkdir -p "$TOOLS/report"
out=$(realpath "$TOOLS/report")
profile=$(mktemp -d)
trap 'rm -rf "$profile"' EXIT

flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
  --disable-component-update --disable-sync --hide-scrollbars --enable-logging=stderr
  "--user-data-dir=$profile" "--window-size=1200,1150")
# Chromium's sandbox does not start as root.
[ "$(id -u)" -ne 0 ] || flags+=(--no-sandbox)

fail() {
  echo "$1" >&2
  exit 1
}

# render PAGE SCHEME leaves PAGE-SCHEME.png, and in .dom and .log what Chromium parsed and said.
render() {
  local stem="$out/$1-$2" scheme=1
  [ "$2" = light ] || scheme=0
  rm -f "$stem.png"
  timeout 300 chromium "${flags[@]}" "--blink-settings=preferredColorScheme=$scheme" \
    "--screenshot=$stem.png" --dump-dom "file://$out/$1.html" >"$stem.dom" 2>"$stem.log"
  [ -s "$stem.png" ] || fail "Chromium took no screenshot of $1.html. See $stem.log"
}

# check PAGE SCENARIO LANES
check() {
  "$CHANGEOVER" simulate "$2" --report "$out/$1.html" >"$out/$1.txt"
  for scheme in light dark; do
    render "$1" "$scheme"
    ! grep CONSOLE "$out/$1-$scheme.log" || fail "$1.html has errors in $scheme"
    lanes=$(grep -c '^<g transform' "$out/$1-$scheme.dom" || true)
    [ "$lanes" -eq "$3" ] || fail "$1.html has $lanes lanes, not $3"
  done
  ! cmp -s "$out/$1-light.png" "$out/$1-dark.png" || fail "$1.html looks the same in light and dark"
  echo "$1.html: $3 lanes, and no errors in light or dark"
}

check twelve tests/scenarios/main/ecs-rollout.toml 24

cat >"$out/thousand.toml" <<'SCENARIO'
[[group]]
name = "web"
desired = 1000
boot = "60s..150s"
balancer = "target-group"
tags = { "changeover:mode" = "roll", "changeover:batch" = "20%" }

[[event]]
at = "1m"
do = "update-launch"
group = "web"

[expect]
"rollouts.0.outcome" = "succeeded"
SCENARIO
check thousand "$out/thousand.toml" 2000

# A quiet log proves something only if a broken chart would have shown in it.
sed 's/ d="M0/ d="broken/' "$out/twelve.html" >"$out/broken.html"
render broken light
grep -q CONSOLE "$out/broken-light.log" || fail "Chromium did not report a chart that was broken on purpose"
