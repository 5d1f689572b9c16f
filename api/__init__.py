"""leaktap finds out whether an LLM gateway leaks personal data."""

from leaktap import moved

moved.forward()
