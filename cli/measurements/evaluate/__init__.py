"""`evaluate`: the type, range and context of what is detected. See spec/evaluation.md."""
