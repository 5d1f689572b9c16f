"""The gate: baselines, acceptances, and whether the failures of a run stop the build."""
