"""Qiskit at the edge: translation both ways, and sampling on Aer and on IBM's devices."""
