"""Prices, curves and signals."""

import math

import numpy
from harness.library import Array, Arrays, Library
from harness.rows import Draw, Row, by_name

RATE = 0.03
NEWTON_STEPS = 6
LAGS = 64


def path_options(on: Library, shocks: Array) -> Arrays:
    """Monte Carlo prices of an Asian call and a lookback put, over a year's paths."""
    xp, dt, volatility = on.xp, 1 / shocks.shape[1], 0.25
    paths = 100 * xp.exp(((RATE - volatility**2 / 2) * dt + volatility * math.sqrt(dt) * shocks).cumsum(1))
    asian, lookback = xp.clip(paths.mean(1) - 100, 0, None), on.max(paths, 1) - paths[:, -1]
    return math.exp(-RATE) * asian.mean(), math.exp(-RATE) * lookback.mean()


def curve_inputs(draw: Draw, flows: int, knots: int) -> Arrays:
    tenors = draw.floats(30 * numpy.linspace(0, 1, knots) ** 2)
    return [
        tenors,
        draw.uniform(0.02, 0.05, knots),
        draw.uniform(0, 30, flows),
        draw.uniform(-1e3, 1e3, flows),
    ]


def yield_curve(on: Library, tenors: Array, rates: Array, times: Array, amounts: Array) -> Array:
    """The present values of cash flows, at rates that are interpolated in a table."""
    xp = on.xp
    after = xp.clip(xp.searchsorted(tenors, times), 1, tenors.shape[0] - 1)
    share = (times - tenors[after - 1]) / (tenors[after] - tenors[after - 1])
    rate = rates[after - 1] + share * (rates[after] - rates[after - 1])
    return amounts * xp.exp(-rate * times)


def quotes_inputs(draw: Draw, count: int) -> Arrays:
    strikes, years = draw.uniform(90, 110, count), draw.uniform(0.5, 2, count)
    prices = numpy.maximum(100 - strikes * numpy.exp(-RATE * years), 0) + draw.uniform(4, 12, count)
    return [prices, strikes, years]


def implied_volatility(on: Library, prices: Array, strikes: Array, years: Array) -> Array:
    """Newton's method on the Black-Scholes price of calls."""
    xp, spot = on.xp, 100
    discounted, root = strikes * xp.exp(-RATE * years), xp.sqrt(years)
    moneyness, volatility = xp.log(spot / discounted), xp.full_like(prices, 0.3)
    for _ in range(NEWTON_STEPS):
        d1 = moneyness / (volatility * root) + volatility * root / 2
        d2 = d1 - volatility * root
        model = (spot * (1 + on.erf(d1 / math.sqrt(2))) - discounted * (1 + on.erf(d2 / math.sqrt(2)))) / 2
        vega = spot * root * xp.exp(-(d1**2) / 2) / math.sqrt(2 * math.pi)
        volatility = volatility - (model - prices) / vega
    return volatility


def lagged_returns(on: Library, prices: Array) -> Array:
    """A matrix of features: for each day, each asset's return over each of many spans."""
    pieces = [prices[LAGS:] / prices[LAGS - lag : -lag] - 1 for lag in range(1, LAGS + 1)]
    return on.xp.concat(pieces, axis=1)


ROWS = by_name(
    Row(
        path_options,
        lambda draw, n, steps: [draw.normal(n, steps)],
        lambda n, steps: 7 * n * steps,
        (50_000, 52),
        (1_900_000, 52),
        (23, 7),
    ),
    Row(
        yield_curve,
        curve_inputs,
        lambda n, knots: n * (9 + math.log2(knots)),
        (500_000, 1000),
        (30_000_000, 1000),
        (53, 9),
    ),
    Row(
        implied_volatility,
        quotes_inputs,
        lambda n: (6 + 24 * NEWTON_STEPS) * n,
        (100_000,),
        (10_000_000,),
        (29,),
        "float64",
    ),
    Row(
        lagged_returns,
        lambda draw, days, assets: [draw.uniform(80, 120, LAGS + days, assets)],
        lambda days, assets: 2 * LAGS * days * assets,
        (350, 250),
        (2500, 750),
        (5, 3),
    ),
)
