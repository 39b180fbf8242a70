# An LSTM, a linear layer, the quantum depth-infused circuit, and another linear layer. docs/models.md has the circuit.
model:
  units: 143
  layers: 1
  dropout: 0.0
  head: qdi
  qubits: 6
  groups: 4
trainer:
  max_steps: 1500
  learning_rate: 3.0e-3
