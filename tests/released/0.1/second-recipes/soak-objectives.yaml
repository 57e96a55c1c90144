# The trainer saves its step number at every fifth step, and goes on from there.
command:
  - sh
  - -c
  - |
    mkdir -p "$SLICEBENCH_OUTPUT_DIR" && cd "$SLICEBENCH_OUTPUT_DIR"
    step=$(cat saved 2>/dev/null || echo 0)
    while sleep 0.2; do
      echo "completed step: $step, seconds: 0.2, loss: 2.5"
      step=$((step + 1))
      if [ $((step % 5)) = 0 ]; then echo $step >saved; fi
    done
duration: 4s
output_dir: /example/output
disruptions:
  - {method: sigterm, at_step: 6}
objectives: {min_goodput: 0.99, max_restarts: 2, max_step_time: 1s, max_recovery: 1m}
