"""`Dataset.geodino`. Each method calls the same library function as its command."""

import xarray as xr

from geodino.accessor.evaluation import EvaluationMethods
from geodino.accessor.forecasting import ForecastMethods
from geodino.accessor.products import ProductMethods


@xr.register_dataset_accessor("geodino")
class GeoDinoAccessor(ForecastMethods, EvaluationMethods, ProductMethods):
    """Forecasts from a Dataset of observations; scores, figures and products from a forecast."""
