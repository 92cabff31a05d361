"""The charts, tables and style that the backtest report and the console share."""
