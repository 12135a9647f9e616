"""The harness: every agent meets the same simulator through `backtest`."""
