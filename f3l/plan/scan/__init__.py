"""Scans: all that a plan asks of one key's events."""
