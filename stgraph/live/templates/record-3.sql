-- An interval is no longer symmetric, so it is kept by its ends. Only older rows have a `radius`, or lie in `clipped`.
ALTER TABLE outlooks ADD COLUMN lower REAL;
ALTER TABLE outlooks ADD COLUMN upper REAL;
ALTER TABLE outlooks ADD COLUMN p_off_spec REAL;
DROP VIEW forecasts;
CREATE VIEW forecasts AS
  SELECT time AS origin, step, sensors.name AS sensor, forecast,
    coalesce(outlooks.lower, clipped.lower, forecast - radius) AS lower,
    coalesce(outlooks.upper, clipped.upper, forecast + radius) AS upper
  FROM outlooks LEFT JOIN clipped USING (at, sensor, step)
  JOIN rows USING (at) JOIN sensors ON sensors.id = outlooks.sensor;
CREATE VIEW off_spec AS
  SELECT time AS origin, step, sensors.name AS sensor, p_off_spec
  FROM outlooks JOIN rows USING (at) JOIN sensors ON sensors.id = outlooks.sensor WHERE p_off_spec IS NOT NULL;
