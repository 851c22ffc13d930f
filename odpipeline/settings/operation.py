"""Settings of where and when the pipeline runs, and of what it may publish."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from odpipeline.settings.inputs import Section


class Compute(Section):
    ingest_memory_gb: float = Field(2, ge=0.25)
    scheduler: str | None = Field(None, min_length=1)
    connect_seconds: float = Field(5, gt=0)
    worker_wait_seconds: NonNegativeFloat = 600


class Privacy(Section):
    min_devices: PositiveInt = 16


class Schedule(Section):
    grace_days: int = Field(2, ge=0, le=27)
    hour: int = Field(4, ge=0, le=23)
    settle_seconds: NonNegativeFloat = 300
    poll_seconds: PositiveInt = 60


class Collect(Section):
    host: str
    port: int = Field(8883, ge=1, le=65_535)
    topics: list[str] = Field(min_length=1)
    client_id: str = Field("odpipeline", min_length=1)
    tls: bool = True
    ca_file: str | None = None
    folder: str = "data/raw/collected"
