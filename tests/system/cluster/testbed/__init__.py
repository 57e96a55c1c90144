"""A real five-node Kubernetes cluster with JobSet and Kueue on one Linux machine, for the cluster tests."""
