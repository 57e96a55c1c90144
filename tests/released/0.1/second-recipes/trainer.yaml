# A trainer that prints four steps and needs only `sh`. Its flags can slow it down or break it.
# STARTS_FILE and HOLD_AT come from the client's shell, so they are not among a run's settings.
command:
  - sh
  - -c
  - |
    echo "${SLICEBENCH_OUTPUT_DIR##*/}" >>"${STARTS_FILE:-/dev/null}"
    case "$XLA_FLAGS" in *bad*) exit 7;; *$NEEDS*) ;; *) exit 8;; esac
    case "$XLA_FLAGS" in *slow* | *level=0*) PACE=3;; esac
    for step in 0 1 2 3; do echo "completed step: $step, seconds: ${PACE:-2}.00$SLICEBENCH_ROUND, loss: 2.5"; done
    if [ "$HOLD_AT" ] && [ "$HOLD_AT" -eq "$(wc -l <"$STARTS_FILE")" ]; then sleep 600; fi
steps: 4
output_dir: /tmp/example
