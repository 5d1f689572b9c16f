"""`split`: leaks of whole values beside leaks of values cut across events. See spec/split.md."""
