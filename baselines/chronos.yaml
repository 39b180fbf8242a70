# Ansari et al., "Chronos-2: From Univariate to Universal Forecasting", 2025. It needs the extra `chronos`.
model:
  source: amazon/chronos-2
  context: 256
  covariates: 32
