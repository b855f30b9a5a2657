"""Files, configuration, parallelism and progress; no domain logic."""
