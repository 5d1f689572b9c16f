"""One folder for each measurement, with its score and its views. `base.py` is what they share."""
