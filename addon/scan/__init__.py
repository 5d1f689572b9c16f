"""Finds planted values in HTTP messages, however they were encoded, cut or hashed. See spec/scanner.md.

scan = Scanner(live_values).scan(messages, own=at_risk, ignore=restored)
scan.hits  # the strongest per value and channel
scan.problems  # why any part could not be inspected
"""

from leaktap.addon.scan.compression import decode_body
from leaktap.addon.scan.scanner import Scanner

__all__ = ["Scanner", "decode_body"]
