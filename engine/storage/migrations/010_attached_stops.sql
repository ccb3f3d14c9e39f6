-- The stop that an entry order carries. No earlier order carried one.
ALTER TABLE orders ADD COLUMN stop TEXT;
