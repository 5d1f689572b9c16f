"""`claim`: a check, held against what the vendor says. See runbooks/claim.md."""
