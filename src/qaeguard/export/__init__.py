"""A model in other programs' formats: its circuits as OpenQASM 3, its scoring path as ONNX."""
