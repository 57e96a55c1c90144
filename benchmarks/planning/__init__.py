"""Turn a recipe into variants, trials and workloads. Nothing here starts a process or reads the clock."""
