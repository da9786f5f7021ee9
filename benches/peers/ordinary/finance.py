"""Pricing and risk."""

import numpy as np


def asian_option(paths: int, steps: int) -> np.ndarray:
    """Monte Carlo prices of a call on the average, and of a call that a barrier knocks out."""
    spot, strike, rate, sigma, years = 100.0, 100.0, 0.05, 0.2, 1.0
    dt = years / steps
    rng = np.random.default_rng(42)
    z = rng.standard_normal((paths, steps))
    prices = spot * np.exp(np.cumsum((rate - 0.5 * sigma**2) * dt + sigma * np.sqrt(dt) * z, axis=1))
    asian = np.maximum(prices.mean(axis=1) - strike, 0)
    barrier = np.where(np.any(prices < 85, axis=1), 0, np.maximum(prices[:, -1] - strike, 0))
    return np.asarray(np.exp(-rate * years) * np.array([asian.mean(), barrier.mean()]))


def credit_losses(scenarios: int, loans: int) -> np.ndarray:
    """A portfolio whose defaults share a gamma factor. Returns the mean loss, value at risk and shortfall."""
    rng = np.random.default_rng(7)
    exposure = np.linspace(0.5, 2.0, loans)
    factor = rng.gamma(2.0, 0.5, size=(scenarios, 1))
    defaults = rng.poisson(0.2 * factor, size=(scenarios, loans))
    severity = rng.beta(2, 3, size=(scenarios, loans))
    losses = (defaults * severity) @ exposure
    at_risk = np.quantile(losses, 0.95)
    return np.array([losses.mean(), at_risk, losses[losses >= at_risk].mean()])


def binomial_tree(n: int) -> float:
    """An American put, on the tree of Cox, Ross and Rubinstein."""
    spot, strike, rate, sigma, years = 100.0, 105.0, 0.05, 0.25, 1.0
    dt = years / n
    up = np.exp(sigma * np.sqrt(dt))
    p = (np.exp(rate * dt) - 1 / up) / (up - 1 / up)
    discount = np.exp(-rate * dt)
    prices = spot * up ** np.arange(-n, n + 1, 2)
    values = np.maximum(strike - prices, 0.0)
    for i in range(n, 0, -1):
        values[:i] = discount * (p * values[1 : i + 1] + (1 - p) * values[:i])
        prices = prices[:i] * up
        np.maximum(values[:i], strike - prices, out=values[:i])
    return float(values[0])


def normal_cdf(x: np.ndarray) -> np.ndarray:
    """Abramowitz and Stegun's formula 26.2.17."""
    k = 1 / (1 + 0.2316419 * np.abs(x))
    series = np.polyval([1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530, 0], k)
    tail: np.ndarray = np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi) * series
    return np.where(x > 0, 1 - tail, tail)


def black_scholes(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Calls, puts and deltas, for three rows of numbers between 0 and 1."""
    spot, strike, years = 50 + 100 * terms[0], 50 + 100 * terms[1], 0.25 + 2 * terms[2]
    rate, sigma = 0.02, 0.3
    d1 = (np.log(spot / strike) + (rate + 0.5 * sigma**2) * years) / (sigma * np.sqrt(years))
    d2 = d1 - sigma * np.sqrt(years)
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d2)
    return call, call - spot + discounted, normal_cdf(d1)


def rolling_statistics(window: int, shocks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Backtests a rule that bets on reversion. Returns Sharpe ratios, drawdowns and correlations."""
    prices = 100 * np.cumprod(1 + 0.01 * shocks, axis=0)
    returns = np.diff(np.log(prices), axis=0)
    windows = np.lib.stride_tricks.sliding_window_view(prices, window, axis=0)
    score = np.full(prices.shape, np.nan)
    score[window - 1 :] = (prices[window - 1 :] - windows.mean(axis=-1)) / windows.std(axis=-1)
    position = np.select([score > 1, score < -1], [-1.0, 1.0], default=0.0)
    profit = np.where(np.isnan(score[:-1]), np.nan, position[:-1] * returns)
    sharpe = np.sqrt(252) * np.nanmean(profit, axis=0) / np.nanstd(profit, axis=0)
    wealth = np.exp(np.nancumsum(profit, axis=0))
    drawdown = np.max(1 - wealth / np.maximum.accumulate(wealth, axis=0), axis=0)
    return sharpe, drawdown, np.corrcoef(returns.T)
