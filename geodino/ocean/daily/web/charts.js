// Line charts: a site's plume, a position's time series, and the scorecard.

const BLUE = "#1769aa";
const chartViews = new Map();

/** Replaces the chart in `element`. `top` is the largest value, and `draw` adds the glyphs. */
async function showChart(element, { first, last, top, unit, labels, xLabel }, draw) {
  const plot = Bokeh.Plotting.figure({
    x_range: [first - 0.45, last + 0.45], y_range: [0, 1.1 * top || 1], tools: [],
    toolbar_location: null, sizing_mode: "stretch_both", outline_line_color: null,
    min_border: 2, min_border_top: 6, min_border_right: 8, y_axis_label: unit, x_axis_label: xLabel ?? "",
  });
  styleAxes(plot);
  plot.xgrid.visible = false;
  plot.ygrid.grid_line_color = "#e7ecf2";
  plot.left[0].ticker.desired_num_ticks = 4;
  const stride = Math.ceil((last - first + 1) / Math.max(element.clientWidth / (labels ? 62 : 34), 2));
  const ticks = Bokeh.LinAlg.range(first, last + 1, stride);
  plot.xaxis.ticker = new Bokeh.FixedTicker({ ticks });
  if (labels) plot.xaxis.major_label_overrides = new Map(ticks.map((t) => [t, labels[t]]));
  draw(plot);
  removeChart(element);
  const view = Bokeh.Plotting.show(plot, element);
  chartViews.set(element, view);
  await view;
}

function removeChart(element) {
  chartViews.get(element)?.then((view) => view.remove());
  chartViews.delete(element);
}

function drawSeries(plot, x, y, colour, dash = "solid") {
  plot.line({ x, y, line_color: colour, line_width: 2, line_dash: dash });
  plot.scatter({ x, y, size: 5, fill_color: colour, line_color: null });
}

/** Draws daily speeds. Each of `bands` maps a day to its low and high speed, in m/s. */
function showSpeedChart(element, days, bands, threshold, units) {
  const x = days.map((_, lead) => lead);
  const speeds = days.map((day) => day.speed / units.size);
  const limits = bands.map((band) =>
    [0, 1].map((side) => days.map((day) => (band(day)[side] ?? NaN) / units.size)));
  const top = Math.max(...[...speeds, ...limits.flat(2), threshold / units.size].filter(isFinite));
  const labels = days.map((day) => formatDate(day.date, {}));
  return showChart(element, { first: 0, last: x.at(-1), top, unit: units.symbol, labels }, (plot) => {
    for (const [y1, y2] of limits) plot.varea({ x, y1, y2, fill_color: BLUE, fill_alpha: 0.16 });
    if (threshold) {
      plot.add_layout(new Bokeh.Span({
        location: threshold / units.size, line_color: "#c9372c", line_dash: [5, 4], line_width: 1.5,
      }));
    }
    drawSeries(plot, x, speeds, BLUE);
  });
}

function showScoreChart(element, scorecard, units) {
  const { lead } = scorecard;
  const [forecast, persistence] = [scorecard.rmse, scorecard.persistence_rmse].map((errors) =>
    errors.map((error) => error / units.size));
  const options = {
    first: lead[0], last: lead.at(-1), top: Math.max(...forecast, ...persistence),
    unit: `Typical error (${units.symbol})`, xLabel: "Days ahead",
  };
  return showChart(element, options, (plot) => {
    drawSeries(plot, lead, persistence, "#8794a5", "dotted");
    drawSeries(plot, lead, forecast, BLUE);
  });
}
