#!/bin/sh
# Stands in for a training script.
echo "training on GPU ${CUDA_VISIBLE_DEVICES:-(none)} with: $*"
sleep 1
echo "done"
