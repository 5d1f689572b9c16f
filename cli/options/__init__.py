"""The options of a run, and `leaktap.toml`."""
