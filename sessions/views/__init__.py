"""The record in words: statuses, journals, snapshots and stories."""
