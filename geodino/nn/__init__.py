"""The networks. Tensors only: nothing here needs more than torch, numpy and safetensors."""
