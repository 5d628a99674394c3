"""Who will buy what: training, the backtest and the predictor that is served."""
