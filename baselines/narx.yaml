# One hidden layer of tanh units on a tapped delay line, trained in closed loop over the horizon.
model:
  delays: 24
  units: 64
trainer:
  max_steps: 1500
