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

-- Why a reading was corrected.
CREATE TABLE reasons (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
ALTER TABLE cells ADD COLUMN reason INTEGER NOT NULL DEFAULT 0;
DROP VIEW readings;
CREATE VIEW readings AS
  SELECT time, source, sensors.name AS sensor, raw, qualities.name AS quality, value, statuses.name AS status,
    reasons.name AS reason
  FROM cells JOIN rows USING (at) JOIN sensors ON sensors.id = cells.sensor
  JOIN qualities ON qualities.id = cells.quality JOIN statuses ON statuses.id = cells.status
  LEFT JOIN reasons ON reasons.id = cells.reason;

-- Several events can begin in one row. Older ones have no kind, priority or sizes.
ALTER TABLE alarms RENAME TO older_alarms;
CREATE TABLE alarms (
  at INTEGER NOT NULL, began TEXT NOT NULL, last TEXT NOT NULL, peak REAL, suspects TEXT NOT NULL,
  kind TEXT, priority TEXT, standing INTEGER NOT NULL DEFAULT 0, directions TEXT NOT NULL DEFAULT '[]',
  sizes TEXT NOT NULL DEFAULT '[]', description TEXT, key TEXT
);
INSERT INTO alarms (at, began, last, peak, suspects) SELECT * FROM older_alarms;
DROP TABLE older_alarms;
CREATE INDEX alarms_by_start ON alarms (standing, at);

-- Whether a sensor's next reading was overdue; and when, on the plant's clock, an operator answered advice.
ALTER TABLE cells ADD COLUMN old INTEGER DEFAULT 0;
ALTER TABLE advice ADD COLUMN answered TEXT;

-- For long trends: blocks of rows without a break, and copies of each sensor's extreme cells in them.
CREATE TABLE blocks (first INTEGER PRIMARY KEY, last INTEGER NOT NULL, starts_run INTEGER NOT NULL);
CREATE TABLE extremes (
  sensor INTEGER, at INTEGER, raw REAL, quality INTEGER, value REAL, status INTEGER, reason INTEGER, old INTEGER,
  PRIMARY KEY (sensor, at)
) WITHOUT ROWID;
