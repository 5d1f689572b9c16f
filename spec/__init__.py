"""The types, wire formats and rules that every other part of leaktap shares."""

VERSION = "0.4.0"
