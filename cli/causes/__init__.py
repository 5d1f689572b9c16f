"""From failing cases to their causes: follow-up experiments, naming and repro scripts."""
