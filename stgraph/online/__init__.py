"""Learning from each row after training. Start reading at `learner.py`."""
