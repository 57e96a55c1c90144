"""Run any command on accelerators, on this machine or as a JobSet. This package knows no model and no statistic."""
