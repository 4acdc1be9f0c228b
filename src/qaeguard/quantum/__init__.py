"""Circuits as data, and their exact simulation: states, gradients, noise and shots.

Qubit 0 is the least significant bit, as in Qiskit. Arrays have one row a sample.
"""
