"""The paper's benchmarks: its data sets, its baselines, and the scores of its tables."""
