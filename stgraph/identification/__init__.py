"""System identification from a plant's history.

- What a control's move does, also under feedback: start at `identify`, which fits the `process_model`.
- That model over a forecast's horizon, with the free response: `step_response_model`.
- What drives what, and how late: `links` and `drivers`, by sparse ARX regression (`arx`) after `prewhitening`.
- The gain, time constant and dead time of each declared link, as rows arrive: `fopdt`.
"""
