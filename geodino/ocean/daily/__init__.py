"""The scheduled job: get the newest observations, forecast, score, publish."""
