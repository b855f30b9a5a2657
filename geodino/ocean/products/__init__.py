"""What is made from a finished forecast: sites, routes, drift, eddies and exports. No torch."""
