"""`check`: does the gateway leak, in either direction, and why? See spec/method.md."""
