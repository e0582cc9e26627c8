"""train.py NAME SIGNAL: trains under torchrun, saves on the signal, and resumes. Rank 0 writes the weights to NAME.result.

An attempt whose number is in $INTERRUPTED stands still part of the way, says so in NAME.ready.ATTEMPT, and goes on once it has the signal.
"""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist

STEPS = 40
name = sys.argv[1]
attempt = os.environ["GPUQUEUE_ATTEMPT"]
told = False


def note(number, _frame):
    global told
    told = True
    with open(f"{name}.signals", "a") as file:
        print(attempt, signal.Signals(number).name, file=file)


signal.signal(signal.Signals["SIG" + sys.argv[2]], note)
dist.init_process_group("gloo")
rank = dist.get_rank()

torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
first = 0
if os.path.exists(f"{name}.pt"):
    saved = torch.load(f"{name}.pt")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    first = saved["step"]
print(f"rank {rank} begins at step {first}")

inputs = torch.randn(STEPS, 8, 4, generator=torch.Generator().manual_seed(rank))
loader = torch.utils.data.DataLoader(inputs[first:], batch_size=None, num_workers=1)

for step, batch in enumerate(loader, first):
    optimizer.zero_grad()
    (model(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
    optimizer.step()

    if step == first + 9 and attempt in os.environ.get("INTERRUPTED", "").split(","):
        dist.barrier()
        open(f"{name}.ready.{attempt}", "w").close()
        while not told:
            time.sleep(0.05)

    # The signal reaches the ranks at different moments, so they agree on the step.
    stop = torch.tensor(int(told))
    dist.all_reduce(stop)
    if stop:
        time.sleep(1)  # a real save takes a while, in which a second signal would show
        if rank == 0:
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}, f"{name}.pt")
        break
else:
    if rank == 0:
        with open(f"{name}.result", "w") as file:
            print([p.tolist() for p in model.parameters()], file=file)

dist.barrier()
dist.destroy_process_group()
