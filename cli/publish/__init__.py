"""What is done with a report once it is written: validating, citing and tabulating it."""
