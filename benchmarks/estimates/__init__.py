"""Give recipes and tables to the cost model, and turn its answers into records."""
