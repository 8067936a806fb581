PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS numbers (n);
INSERT INTO numbers SELECT value FROM generate_series(1, 1000);
CREATE TEMP TABLE checked (rest CHECK (rest = 0));
INSERT INTO checked SELECT sum(n) % 500500 FROM numbers;
