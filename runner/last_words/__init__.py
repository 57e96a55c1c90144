"""Read a failed process's last lines: which error ended it, which lines to keep, and whether a restart could help."""
