"""One folder for each measurement, with its plan and its score. `base.py` is what they share."""
