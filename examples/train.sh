#!/bin/sh
# Stands in for a training script. Its numbers are made up from a checksum of its arguments.
echo "training on GPU ${CUDA_VISIBLE_DEVICES:-(none)} with: $*"
luck=$(($(echo "$*" | cksum | cut -d ' ' -f 1) % 90 + 10))
for epoch in 1 2; do
	sleep 0.5
	echo "Epoch $epoch/2 - loss: 0.$((7 - 2 * epoch))$((109 - luck)) - val_acc: 0.$((6 + epoch))$luck"
done
echo "done"
