-- The text was read off the web preview, which spells it a little differently.
ALTER TABLE messages ADD COLUMN previewed INTEGER NOT NULL DEFAULT 0;
