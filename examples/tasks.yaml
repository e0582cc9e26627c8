defaults: {time: 1h}
tasks:
  # Four tasks, which share GPUs since they say how much memory they need.
  - name: sweep
    run: sh train.sh --lr {lr} --seed {seed} --out runs/{id}
    matrix: {lr: [1e-3, 1e-4], seed: [1, 2]}
    vram: 20G
  - {run: sh train.sh --report, after: sweep, gpus: 0}
