"""Drive runs from a pod, the supervisor, so that no laptop is needed. A Job or a CronJob starts that pod."""
