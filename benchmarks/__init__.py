"""The scripts behind docs/performance.md and docs/accuracy.md."""
