"""This package compares trials with each other, within a run and across runs."""
