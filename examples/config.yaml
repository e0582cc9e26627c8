# ~/.config/gpuqueue/config.yaml. The keys are the flags of `gpuqueue --help`.
# file: ~/queue-{host}.txt    # a queue for each machine that shares your home
max-per-user: 2
leave-free: 1
settle: 2m
notify-on: [failed, stalled, paused, empty]
# notify:
#   - pushplus://YOUR-TOKEN
#   - ntfy://ntfy.sh/your-topic
