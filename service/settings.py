"""Every setting of the service. Each is also an environment variable, `BOUNDWISE_` and its name."""

import contextlib
import os
from pathlib import Path

import psutil
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

MIB = 1 << 20


def _cgroup(name: str) -> list[int]:
    """The numbers in one of the container's limits; none where it has no such limit."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    return []


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    match _cgroup("cpu.max"):
        case [quota, period]:
            return max(1, min(cores, quota // period))
    return cores


def _half_of_memory() -> int:
    limits = [psutil.virtual_memory().total, *_cgroup("memory.max"), *_cgroup("memory/memory.limit_in_bytes")]
    return min(limits) // 2


class Settings(BaseSettings):
    """`docs/operations.md` describes each."""

    model_config = SettingsConfigDict(env_prefix="BOUNDWISE_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("boundwise-data")
    database_url: SecretStr | None = None
    dask_scheduler: str | None = None
    cores: PositiveInt = Field(default_factory=_cores)

    max_upload_bytes: PositiveInt = 1024 * MIB
    max_columns: PositiveInt = 20_000
    max_prediction_bytes: PositiveInt = 16 * MIB
    max_json_bytes: PositiveInt = MIB
    max_json_depth: PositiveInt = 32
    max_candidates: PositiveInt = 1000
    max_queued_jobs: PositiveInt = 1000

    max_running_jobs: PositiveInt = 4
    job_time_limit: PositiveFloat = 3600
    job_memory_bytes: PositiveInt = Field(default_factory=_half_of_memory)
    job_retention_days: PositiveFloat | None = None
    lease_seconds: PositiveFloat = 30
    lock_timeout: PositiveFloat = 30

    table_cache_bytes: PositiveInt = 8192 * MIB
    model_cache_bytes: PositiveInt = 1024 * MIB

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().resolve()
