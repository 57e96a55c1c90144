"""Find the trials in logs that were saved from runs made elsewhere.

Files become entries (files.py, cloud_logging.py), which wait on disk, sorted by the container that printed them
(spool.py). Each container's lines are cut into pieces (pieces.py), and the pieces of one execution are put together
(pace.py, same_run.py, grouping.py).
"""
