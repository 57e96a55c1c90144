"""This package describes the chips, hosts and slices that a workload can ask for."""
