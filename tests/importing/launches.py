"""Launches in the shapes that are published."""

TRAIN = "python3 -m maxtext.trainers.pre_train.train src/maxtext/configs/base.yml"

SCRIPT = r"""#!/bin/bash
source "${HOME}/venv/bin/activate"
if ! pip show xpk &> /dev/null; then
    echo "Install xpk first."
    exit 1
fi

export PROJECT=""
export CLUSTER=""
export OUT=""  # a bucket
export LOGS=""
export IMAGE=""
export JOB="$(printf "%.20s" "${USER//_/-}-tiny")-$(date +%H%M)"

VMEM_MIB=64
FLAGS=" \
  --xla_tpu_scoped_vmem_limit_kib=$((VMEM_MIB * 1024)) \
  --xla_enable_async_all_gather=true "
FLAGS+=" --xla_tpu_rwb_fusion=${RWB:-false}"
MESH=(ici_fsdp_parallelism=-1 ici_data_parallelism=2)
PARAMS="\
model_name=llama3.1-8b \
per_device_batch_size=0.5 \
enable_checkpointing=False \
act_quantization_calibration_method='fixed,-3,3' \
${MESH[*]} \
steps=12 \
base_output_directory=${OUT} \
run_name=${JOB}"

xpk workload create \
  --cluster=$CLUSTER \
  --project $PROJECT \
  --priority=very-high \
  --device-type=tpu7x-4x4x4 \
  --num-slices=2 \
  --docker-image="${IMAGE}" \
   \
  --workload="${JOB}" \
  --command="set -e && set -o pipefail && export LIBTPU_INIT_ARGS='${FLAGS}' && \
export JAX_PLATFORMS='tpu,cpu' && export ARTIFACT_DIR='${LOGS}' && export MINE='a b' && \
python3 -m maxtext.trainers.pre_train.train maxtext/configs/base.yml \
  ${PARAMS} | tee train.log && \
gsutil cp train.log ${LOGS}/train-\${TPU_WORKER_ID}.log"
"""
PARAMS = {
    "model_name": "llama3.1-8b",
    "per_device_batch_size": 0.5,
    "enable_checkpointing": False,
    "act_quantization_calibration_method": "fixed,-3,3",
    "ici_fsdp_parallelism": -1,
    "ici_data_parallelism": 2,
}
FLAGS = ["--xla_tpu_scoped_vmem_limit_kib=65536", "--xla_enable_async_all_gather=true", "--xla_tpu_rwb_fusion=false"]

_CONTAINER = """\
              - name: NAME
                image: ${IMAGE}
                securityContext: {privileged: true}
                env:
                - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hub, key: token}}}
                - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                - {name: DATA, value: /data}
                command:
                - bash
                - -c
                - |
                  echo XPK Start: $(date);
                  _sigterm() (kill -SIGTERM $! 2>/dev/null;);
                  trap _sigterm SIGTERM;
                  (set -e && export LIBTPU_INIT_ARGS='  --xla_tpu_rwb_fusion=false ' && \\
                  export ARTIFACT_DIR='${OUT}/${JOB}' && pip install tokamax==1 && \\
                  python3 -m MaxText.train MaxText/configs/base.yml steps=9 dataset_path=$DATA/c4 \\
                  base_output_directory=${OUT} run_name=${JOB} | tee train.log && \\
                  gcloud storage cp train.log ${OUT}/${JOB}/train-${TPU_WORKER_ID}.log) & PID=$!;
                  while kill -0 $PID 2>/dev/null;
                      do sleep 5;
                  done;
                  wait $PID;
                  EXIT_CODE=$?;
                  echo XPK End: $(date);
                  echo EXIT_CODE=$EXIT_CODE;
                  exit $EXIT_CODE
                resources:
                  limits: {google.com/tpu: 2}
                volumeMounts:
                - {mountPath: /dev/shm, name: shm-2}
                - {mountPath: /data, name: data}
"""
MANIFEST = f"""\
apiVersion: v1
kind: ConfigMap
metadata: {{name: settings}}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: ${{JOB}}
  labels: {{kueue.x-k8s.io/queue-name: team}}
spec:
  failurePolicy: {{maxRestarts: 0}}
  replicatedJobs:
    - name: slice-job
      replicas: ${{SLICES:-2}}
      template:
        spec:
          parallelism: 16
          template:
            spec:
              hostNetwork: true
              serviceAccountName:
              imagePullSecrets:
              - name: None
              nodeSelector:
                cloud.google.com/gke-tpu-accelerator: tpu7x
                cloud.google.com/gke-tpu-topology: 4x4x4
                cloud.google.com/gke-spot: "true"
                team: blue
              tolerations:
              - {{key: google.com/tpu, operator: Exists}}
              - {{key: team, operator: Exists}}
              containers:
{_CONTAINER.replace("NAME", "jax-tpu-1")}{_CONTAINER.replace("NAME", "jax-tpu-2")}\
              volumes:
              - {{name: shm-2, emptyDir: {{medium: Memory}}}}
              - {{name: data, persistentVolumeClaim: {{claimName: c4}}}}
"""


def xpk(command, options="", before=""):
    """A script that launches the command, which stands in double quotes."""
    launch = "xpk workload create --workload w --tpu-type v6e-8 --docker-image example.com/m:1"
    return f'{before}\n{launch} {options} --command "{command}"\n'
