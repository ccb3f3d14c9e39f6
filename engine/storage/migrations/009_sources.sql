-- The text was read off the web preview, which spells it a little differently.
ALTER TABLE messages ADD COLUMN previewed INTEGER NOT NULL DEFAULT 0;

ALTER TABLE channels ADD COLUMN is_group INTEGER NOT NULL DEFAULT 0;
ALTER TABLE channels ADD COLUMN is_forum INTEGER NOT NULL DEFAULT 0;

-- A group's older posts have no author until they are read again, and count for nobody until then.
ALTER TABLE post_versions ADD COLUMN author_id INTEGER;
ALTER TABLE post_versions ADD COLUMN author_username TEXT;
ALTER TABLE post_versions ADD COLUMN author_name TEXT;
ALTER TABLE post_versions ADD COLUMN by_admin INTEGER NOT NULL DEFAULT 0;
ALTER TABLE post_versions ADD COLUMN topic INTEGER;

-- Whether a post was traded is asked of every skip.
CREATE INDEX tool_calls_by_traded_version ON tool_calls (version_id) WHERE trade_id > '';
