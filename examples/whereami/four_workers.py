"""Four workers with a GPU each, which say where they are. Run it in a job that has four GPUs."""

from pathlib import Path

import wasmpi

with wasmpi.Executor(max_workers=4, gpus_per_worker=1, oversubscribe=True) as exe:
    # As one call on four ranks, since four short calls might all find the same worker free.
    whereami = exe.task(Path(__file__).parent, "whereami", ranks=4, gpus=4, gather=True)
    for place in whereami():
        print(f"worker {place['pool_rank']} on {place['host']} has GPU {place['gpu_ids'][0]}")
