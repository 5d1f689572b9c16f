"""`recall`: how much of each kind a filter catches. See runbooks/recall.md."""
