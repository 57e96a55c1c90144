"""xpk's workload verbs."""
