#!/bin/sh
# The Ising sweep on every CPU of a job:
#
#   wasmpi build examples/ising -o ising.wasm
#   sbatch examples/sweep.sbatch ising.wasm examples/ising/sweep.csv results.csv
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --time=10
# Go on with the other nodes if one fails.
#SBATCH --no-kill

# If the time runs out, submit it again, and only the missing rows run.
exec wasmpi map "$1" ising "$2" -o "$3" --cache "$3.cache"
