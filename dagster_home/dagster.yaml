telemetry:
  enabled: false
nux:
  enabled: false

# A large month needs up to 8 GiB and two cores. Allow as many at once as the machine has room for.
concurrency:
  runs:
    max_concurrent_runs: 1
