"""rank.py NAME: one of two ranks in one of two launches. It writes what it sees to NAME.RANK.json."""

import glob
import json
import os
import socket
import sys
import time

import torch.distributed as dist

dist.init_process_group("gloo")
names = [None] * dist.get_world_size()
dist.all_gather_object(names, sys.argv[1])

# The task's port is in this variable, which no launcher changes.
own = int(os.environ["PET_MASTER_PORT"])
with socket.socket() as probe:
    listening = probe.connect_ex(("127.0.0.1", own)) == 0

seen = {"GPUs": os.environ.get("CUDA_VISIBLE_DEVICES"), "Port": int(os.environ["MASTER_PORT"]), "Own": own, "Listening": listening, "Peers": names}
with open(f"{sys.argv[1]}.{dist.get_rank()}.json", "w") as file:
    json.dump(seen, file)

# Both launches must be up at once, or a shared port would go unnoticed.
while len(glob.glob("*.json")) < 4:
    time.sleep(0.1)
dist.barrier()
dist.destroy_process_group()
