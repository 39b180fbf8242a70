"""Plant file to Plant: sensors, roles, the lagged graph and the physical prior."""
