"""The Forecaster: fitted members, blending, intervals and the saved form."""
