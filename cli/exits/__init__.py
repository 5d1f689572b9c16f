"""The ways out of a gateway, and the evidence that each supplies."""
