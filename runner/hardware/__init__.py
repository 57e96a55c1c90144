"""The chips, hosts and slices that a workload can ask for."""
