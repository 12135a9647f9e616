"""The Gymnasium environments, and the simulator that they share with `backtest`."""
