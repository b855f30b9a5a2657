"""The paper's twelve baselines. Each maps `spec.in_channels` to `spec.out_channels`."""
