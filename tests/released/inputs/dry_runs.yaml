# The dry runs that a release freezes, by name. Each runs in a copy of this folder, with --dry-run and --json added.
maxtext_mcjax: slicebench run maxtext.yaml --run-id r1
maxtext_pathways: slicebench run pathways.yaml --run-id r1
maxtext_gpu: slicebench run gpu.yaml --run-id r1
axlearn_trainium: >-
  slicebench run fuji_70b_trn2 --run-id r1 --set image=example.com/axlearn:1 --set output_dir=s3://bucket/out
  --add-neuron-cc-flag=--verbose=info --remove-neuron-cc-flag=--model-type
builtin_cpu: >-
  slicebench run builtin --run-id r1 --set image=example.com/slicebench:1 --set accelerator=cpu-2x2
  --set mesh.data=-1 --set mesh.model=2 --set params.remat=true
command: slicebench run command.yaml --run-id r1
run_options: >-
  slicebench run small.yaml --run-id r1 --set repeats=1 --set steps=9 --ab --add-xla-bundle second
  --remove-xla-bundle first --xla-flags-file flags.txt --remove-xla-flag xla_tpu_dropped
  --add-xla-flag=--xla_tpu_typed=1 --context my-gke --namespace team --max-parallel 2 --max-chips 8
soak: slicebench soak soak --run-id r1 --duration 2h --set image=example.com/slicebench:1 --set output_dir=/results
ablation: slicebench flags ablate small.yaml --run-id r1 --set repeats=1
in_cluster: >-
  slicebench run supervised.yaml --run-id r1 --context my-gke --namespace team --in-cluster --retry-failed
  --store /results/store --supervisor-image example.com/slicebench:1
in_cluster_with_bucket: >-
  slicebench run small.yaml --run-id r1 --context my-gke --in-cluster --store gs://bucket/runs
  --supervisor-image example.com/slicebench:1 --supervisor-service-account ours
schedule: >-
  slicebench schedule create supervised.yaml --name nightly --cron '0 2 * * *' --time-zone Asia/Tokyo --duration 30m
  --context my-gke --namespace team --store gs://bucket/runs --supervisor-image example.com/slicebench:1

workload_create: >-
  slicebench workload create --cluster my-gke --project proj --zone us-east5-b --namespace team --workload try-1
  --command 'export LIBTPU_INIT_ARGS="--xla_tpu_a=1 --xla_tpu_b=2" && python3 train.py' --tpu-type v6e-16
  --num-slices 2 --docker-image example.com/own:1 --docker-image-pull-secret registry --priority high
  --max-restarts 3 --restart-on-exit-codes 1,2 --ttl-seconds-after-finished 60 -tgps 5 --env TYPED=1 --env WORD
  --env-file variables.env --enable-debug-logs --scheduler ours --reservation held --debug-dump-gcs gs://bucket/dumps
  --ramdisk-directory cache --mtc-enabled --remove-xla-flag xla_tpu_a --add-xla-flag=--xla_tpu_c=3
  --project-number 7 --skip-validation --quiet
workload_create_gpu: >-
  slicebench workload create --workload try-1 --command 'bash train.sh' --device-type h100-80gb-8 --num-nodes 2
  --base-docker-image example.com/base:1 --script-dir code --spot --ramdisk-directory cache
workload_create_pathways: >-
  slicebench workload create-pathways --cluster my-gke --workload try-1 --command 'python3 train.py' --tpu-type v6e-16
  --num-slices 2 --docker-image example.com/own:1 --server-image example.com/server:1
  --proxy-server-image example.com/proxy:1 --colocated-python-sidecar-image example.com/sidecar:1
  --pathways-gcs-location gs://bucket/scratch --custom-pathways-server-args=--for_server=1
  --custom-pathways-proxy-server-args=--for_proxy=1 --custom-pathways-worker-args=--for_worker=1 --elastic-slices 1
  --max-slice-restarts 6 --priority low --max-restarts 2 --termination-grace-period-seconds 5 --env TYPED=1 --on-demand
workload_create_headless: slicebench workload create-pathways --workload try-1 --headless --tpu-type v6e-8

pw_mcjax_benchmark_recipe: >-
  benchmarks.recipes.pw_mcjax_benchmark_recipe --user bob --cluster_name my-gke --project proj --zone us-east5-b
  --device_type v6e-16 --priority 'very high' --runner example.com/maxtext:1 --server_image example.com/server:1
  --proxy_image example.com/proxy:1 --colocated_python_image example.com/sidecar:1 --worker_flags=--for_worker=1
  --proxy_flags=--for_proxy=1 --server_flags=--for_server=1 --benchmark_steps 11 --no-headless
  --selected_model_framework mcjax,pathways --selected_model_names default_basic_1 --num_slices_list 2
  --max_restarts 3 --temp_key key --workload_id mine --xpk_path xpk --skip-validation
pw_mcjax_benchmark_recipe_defaults: >-
  benchmarks.recipes.pw_mcjax_benchmark_recipe --run-id r1 --cluster_name my-gke --selected_model_framework mcjax
benchmark_runner: >-
  benchmarks.benchmark_runner xpk --run-id r1 --project proj --zone us-east5-b --cluster_name my-gke
  --device_type v6e-16 --num_slices 2 --base_docker_image example.com/maxtext:1 --priority high --max_restarts 3
  --base_output_directory gs://bucket/out --model_name default_128 --num_steps 11 --libtpu_type nightly-libtpu
  --libtpu_version 0.0.46 --xpk_path xpk
benchmark_runner_pathways: >-
  benchmarks.recipes.benchmark_runner --use_pathways true --pathways_server_image example.com/server:1 xpk --run-id r1
  --device_type v6e-16 --base_output_directory gs://bucket/out --pathways_runner_image example.com/maxtext:1
  --pathways_proxy_server_image example.com/proxy:1 --colocated_python_sidecar_image example.com/sidecar:1
benchmark_runner_on_device: >-
  benchmarks.benchmark_runner on-device --run-id r1 --device_type v6e-4 --base_output_directory /results
  --run_name mine --num_steps 11
mcjax_long_running_recipe: >-
  benchmarks.recipes.mcjax_long_running_recipe --run-id r1 --zone us-east5-b --runner example.com/maxtext:1
pw_elastic_training_recipe: >-
  benchmarks.recipes.pw_elastic_training_recipe --run-id r1 --zone us-east5-b --runner example.com/maxtext:1
  --selected_model_framework pathways
pw_headless_mode: benchmarks.recipes.pw_headless_mode --run-id r1 --zone us-east5-b
pw_long_running_recipe: >-
  benchmarks.recipes.pw_long_running_recipe --run-id r1 --zone us-east5-b --runner example.com/maxtext:1 --duration 72h
pw_mcjax_checkpoint_benchmark_recipe: >-
  benchmarks.recipes.pw_mcjax_checkpoint_benchmark_recipe --run-id r1 --zone us-east5-b --runner example.com/maxtext:1
  --selected_model_framework mcjax
pw_remote_python_recipe: >-
  benchmarks.recipes.pw_remote_python_recipe --run-id r1 --zone us-east5-b --runner example.com/maxtext:1
  --colocated_python_image example.com/sidecar:1
pw_suspend_resume: benchmarks.recipes.pw_suspend_resume --run-id r1 --zone us-east5-b --runner example.com/maxtext:1
