# The Dagster instance that `uats run`, `uats ui` and `dagster dev` use in this folder.
telemetry:
  enabled: false

# One step at a time may hold the `gpu` pool. Raise this if the device has room for more.
concurrency:
  pools:
    default_limit: 1
    granularity: op

# Steps report through Dagster's event log, and capturing their output would start extra processes.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
