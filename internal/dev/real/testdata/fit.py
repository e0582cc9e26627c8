"""Fits a small network to points inside and outside a sphere. It knows nothing of gpuqueue."""

import argparse
import json
from pathlib import Path

import torch
from tqdm import tqdm

EPOCHS = 5

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--seed", type=int)
parser.add_argument("--out", type=Path)
args = parser.parse_args()
print(args)

torch.set_num_threads(1)
torch.manual_seed(args.seed)
points = torch.randn(3000, 4)
labels = (points.norm(dim=1) > 1.83).long()
model = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)

for epoch in range(1, EPOCHS + 1):
    for batch in tqdm(torch.randperm(2000).split(100), leave=False):
        loss = torch.nn.functional.cross_entropy(model(points[batch]), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    accuracy = (model(points[2000:]).argmax(dim=1) == labels[2000:]).float().mean().item()
    print(f"Epoch {epoch}/{EPOCHS} - loss: {loss.item():.4f} - val_acc: {accuracy:.4f}")

args.out.mkdir(parents=True)
(args.out / "score.json").write_text(json.dumps({"epochs": EPOCHS, "accuracy": accuracy}))
