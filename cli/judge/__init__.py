"""The judge: from what was seen of a case, to coded facts, to a state. All of it is pure."""
