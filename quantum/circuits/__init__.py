"""Every circuit that rholink defines, as a Qiskit circuit."""
