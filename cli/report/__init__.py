"""Reports for people and for CI systems: one view of each measurement, and its renderers."""
