"""Soft sensors: the present value of a late, sparse lab measurement, from the other sensors and the assays so far.

Start at `fit.py`. `estimator.py` then goes through the rows after training.
"""
