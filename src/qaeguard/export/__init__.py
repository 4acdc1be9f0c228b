"""A model as OpenQASM or ONNX."""
