"""Plain pods and JobSets, with which to try the test cluster itself."""


def pod_spec(image, **container):
    return {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "containers": [{"name": "main", "image": image, **container}],
    }


def jobset(namespace, name, pod, *, pods=1, labels=None):
    job = {"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": {"spec": pod}}
    return {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": name, "namespace": namespace, "labels": labels or {}},
        "spec": {"replicatedJobs": [{"name": "job", "template": {"spec": job}}]},
    }
