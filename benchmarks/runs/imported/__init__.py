"""Make a stored run from the logs of runs that were made elsewhere. `import_logs` in run.py does it."""
