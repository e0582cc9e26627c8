// Package real tests gpuqueue with the real torchrun and accelerate, on the CPU. `make real` runs it.
package real
