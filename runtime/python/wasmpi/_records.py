"""What a pool and a finished task say about themselves, with the keys that the command prints."""

from typing import TypedDict


class RankInfo(TypedDict):
    """One rank of a pool."""

    rank: int
    local_rank: int
    host: str
    pid: int
    gpu_ids: list[str]


class JobInfo(TypedDict):
    """A job that a pool has queued. `state` is "queued", "running" or "draining"."""

    id: str
    state: str
    reason: str | None


class Info(TypedDict):
    """A pool's settings, and the ranks that it has now."""

    launcher: str
    workers: int
    cores_per_worker: int
    threads_per_core: int
    gpus_per_worker: int
    cwd: str
    oversubscribe: bool
    ranks: list[RankInfo]
    jobs: list[JobInfo]


class Report(TypedDict):
    """Where and how a task ran. Times are seconds, and `peak_memory` is bytes."""

    host: str
    ranks: list[int]
    gpu_ids: list[str]
    queue_time: float
    run_time: float
    peak_memory: int
    attempts: int
    cache_hit: bool
    reused: bool
    stdout: str
    stderr: str
