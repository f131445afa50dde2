"""The Open Inference Protocol (KServe V2) over REST, with binary tensors."""
