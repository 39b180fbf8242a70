"""System identification from a plant's history.

- What drives what, and how late: `links` and `drivers`, by sparse ARX regression (`arx`) after `prewhitening`.
- What a control's move does, also under feedback: `step_responses` fits the `what_if`, by
  `instrumental_variables` and with the priors of `step_shapes`.
- The gain, time constant and dead time of each declared link, as rows arrive: `fopdt`.
"""
