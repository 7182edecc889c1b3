# shellcheck shell=bash
# Gives a test a scratch directory as its home, with TEST_BINARY or a fresh build on the PATH as `evenkeel`, some
# texts in `in/`, and their ranking in `expected.csv`. Arguments are Debian packages that it needs.
set -euo pipefail
repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=deploy/test/install.sh
. "$repo/deploy/test/install.sh"

if [ -z "${SCRATCH:-}" ]; then
  install_debian "$@"
  SCRATCH=$(mktemp -d)
  trap 'rm -rf "$SCRATCH"' EXIT
  mkdir -p "$SCRATCH/.local/bin" "$SCRATCH/in"
  built=${TEST_BINARY:-$(cargo build --manifest-path "$repo/Cargo.toml" --message-format json-render-diagnostics | grep -oP '"executable":"\K[^"]+')}
  cp "$built" "$SCRATCH/.local/bin/evenkeel"
  export real_home=$HOME
  export SCRATCH HOME=$SCRATCH PATH=$SCRATCH/.local/bin:$PATH
  unset XDG_CONFIG_HOME XDG_STATE_HOME
  for copy in $(seq 25); do
    for sample in "$repo"/data/samples/*; do cp "$sample" "$SCRATCH/in/$copy $(basename "$sample")"; done
  done
  (cd "$SCRATCH" && evenkeel run in --format csv -q >expected.csv)
fi
script=$(realpath "$0")
cd "$SCRATCH"

# Runs the test again in namespaces of its own, where only loopback is up. Its processes end with it.
isolate() {
  if [ -n "${ISOLATED:-}" ]; then
    ip link set lo up
    return
  fi
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(--map-root-user)
  ISOLATED=1 timeout -s KILL 300 unshare "${as_root[@]}" --net --uts --pid --kill-child --mount-proc "$script"
  exit
}

# Waits until a file has a line that matches.
await() {
  for _ in $(seq 600); do
    grep -qs "$1" "$2" && return
    sleep 0.1
  done
  echo "never saw '$1' in:" >&2
  cat "$2" >&2
  exit 1
}

# Runs a command, which must end with the status that comes first.
exits() {
  local status=0
  "${@:2}" || status=$?
  [ "$status" = "$1" ] || { echo "status $status, and not $1, from: ${*:2}" >&2; exit 1; }
}

passed() { echo "ok: $*"; }
