"""Settings of where and when the pipeline runs, and of what it may publish."""

from pydantic import Field

from odpipeline.settings.inputs import Section


class Compute(Section):
    ingest_memory_gb: float = Field(
        2, ge=0.25, description="The memory for sorting a month's rows; the rest goes to disk."
    )
    scheduler: str | None = Field(None, min_length=1, description="The address of a Dask scheduler that runs the fits.")
    connect_seconds: float = Field(5, gt=0, description="How long to wait for the Dask scheduler to answer.")
    worker_wait_seconds: float = Field(600, ge=0, description="How long to wait while the Dask cluster has no workers.")


class Privacy(Section):
    min_devices: int = Field(
        16, gt=0, description="The fewest devices, or trips if there are none, behind a published figure."
    )


class Schedule(Section):
    grace_days: int = Field(2, ge=0, le=27, description="The days after a month's end that are left for late data.")
    hour: int = Field(4, ge=0, le=23, description="The local hour at which the monthly run starts.")
    settle_seconds: float = Field(300, ge=0, description="How long a raw file must be unchanged before it is read.")
    poll_seconds: int = Field(60, gt=0, description="How often the daemon looks for changes.")


class Collect(Section):
    host: str = Field(description="The MQTT broker's host name.")
    port: int = Field(8883, ge=1, le=65_535, description="The broker's port.")
    topics: list[str] = Field(min_length=1, description="The topics to subscribe to, with wildcards if need be.")
    client_id: str = Field("odpipeline", min_length=1, description="The name under which the broker keeps our session.")
    tls: bool = Field(True, description="Whether the connection is encrypted.")
    ca_file: str | None = Field(None, description="A certificate authority to trust in place of the system's.")
    folder: str = Field("data/raw/collected", description="Where the collected messages are written.")
