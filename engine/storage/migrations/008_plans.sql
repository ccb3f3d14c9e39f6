ALTER TABLE executors ADD COLUMN leverage INTEGER NOT NULL DEFAULT 1;
ALTER TABLE executors ADD COLUMN initial_stop TEXT;
ALTER TABLE executors ADD COLUMN risk TEXT;
ALTER TABLE executors ADD COLUMN revisions TEXT NOT NULL DEFAULT '[]';
ALTER TABLE executors ADD COLUMN trimmed TEXT NOT NULL DEFAULT '0';
ALTER TABLE executors ADD COLUMN targets_done INTEGER NOT NULL DEFAULT 0;

-- An earlier trade's first stop is in the event of its opening. Its risk was never worked out.
CREATE TEMP TABLE first_stops (id TEXT PRIMARY KEY, stop TEXT);
INSERT OR IGNORE INTO first_stops
SELECT json_extract(data, '$.trade_id'), json_extract(data, '$.trade.stop_loss')
FROM events WHERE kind = 'trade_opened' AND json_valid(data);
UPDATE executors SET initial_stop = (SELECT stop FROM first_stops WHERE first_stops.id = executors.id);
DROP TABLE first_stops;

-- A trade's card is found by its key, to be edited.
CREATE INDEX notice_keys_by_key ON notice_keys (chat_id, key);
