"""The life cycle of a run: sending cases, with their controls, twins and retries."""
