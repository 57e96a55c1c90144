"""Give recipes and tables to the cost model, and shape what it answers."""
