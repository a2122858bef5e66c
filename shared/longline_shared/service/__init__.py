"""What every process does alike: its life, tasks, logs and health checks."""
