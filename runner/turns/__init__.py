"""Run several workloads one after another in one set of pods. Each of them is a turn.

`combining` makes one workload of them, whose command is `in_pod`. That prints `markers` in the lead's log, by which
`splitting` turns the workload's events back into those of each turn.
"""
