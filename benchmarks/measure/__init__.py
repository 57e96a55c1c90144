"""Measure one trial, from the lines of its log to its summary."""
