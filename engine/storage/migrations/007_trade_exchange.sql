-- Every earlier trade was on Binance, or simulated on its prices.
ALTER TABLE executors ADD COLUMN exchange TEXT NOT NULL DEFAULT 'binance';
