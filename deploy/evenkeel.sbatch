#!/bin/bash
#SBATCH --job-name=evenkeel
# Runs one job on a Slurm allocation: the server here, and one compute node for each Slurm task.
#
#   sbatch --ntasks 8 --cpus-per-task 4 deploy/evenkeel.sbatch books/ --output ranking.txt
#
# The arguments are those of `evenkeel submit`. The directory that you submit from must be shared,
# and `evenkeel` must be on the PATH.
set -euo pipefail

# The key and the intermediate files live, privately, for as long as the allocation.
scratch=$(mktemp -d "$PWD/.evenkeel-$SLURM_JOB_ID-XXXXXX")
export XDG_STATE_HOME=$scratch EVENKEEL_WORK_DIR=$scratch EVENKEEL_KEY=$scratch/cluster.key
trap 'kill $(jobs -rp) 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

evenkeel --role server --listen 0.0.0.0:0 2>"$scratch/log" &
server=$!
until port=$(grep -soP 'listening on 0.0.0.0:\K\d+' "$scratch/log"); do
  kill -0 $server 2>/dev/null || { cat "$scratch/log" >&2; exit 1; }
  sleep 0.1
done
export EVENKEEL_SERVER=$HOSTNAME:$port

cpus=${SLURM_CPUS_PER_TASK:-1}
srun --quiet --cpus-per-task "$cpus" --kill-on-bad-exit=0 --wait=0 evenkeel --role compute --threads "$cpus" --allow-commands &
nodes=$!
evenkeel submit "$@" &
client=$!

# The client would wait for ever if the nodes or the server were gone.
while kill -0 $client 2>/dev/null; do
  if ! kill -0 $nodes 2>/dev/null || ! kill -0 $server 2>/dev/null; then
    echo "the compute nodes or the server ended before the job did" >&2
    tail "$scratch/log" >&2
    exit 1
  fi
  sleep 0.2
done
wait $client
