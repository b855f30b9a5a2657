// The interactive map, in an equirectangular projection that is true at the central latitude.

const FONT = "system-ui, Helvetica, Arial, sans-serif";
const LAYERS = {
  speed: {
    title: "Current speed", limit: "maxSpeed", flowColour: "#ffffff",
    stops: ["#12284a", "#17467c", "#1b6b9b", "#2394a4", "#58b894", "#b5cf72", "#f6c65b", "#f08a3e"],
  },
  error: {
    title: "Expected error", limit: "maxError", flowColour: "#2b2140",
    stops: ["#f7f3fa", "#dcd0ec", "#c0a1d8", "#b06cba", "#9c3a8e", "#6b1558"],
  },
};
const EDDY_COLOURS = { cyclonic: "#2fb8f0", anticyclonic: "#ff6f91" };
const PALETTE_SIZE = 128;
const MAX_IMAGE_PIXELS = 750000;
const ARROW_SPACING_PIXELS = 24;
const ARROW_STEP_COUNT = 6;
const MIN_ARROW_SPEED_FRACTION = 0.03;

function styleAxes(plot) {
  for (const axis of [...plot.below, ...plot.left]) {
    axis.setv({
      axis_line_color: null, major_tick_line_color: null, minor_tick_line_color: null,
      major_tick_out: 0, minor_tick_out: 0,
      major_label_text_color: "#56657a", major_label_text_font: FONT,
      major_label_text_font_size: "11px", axis_label_text_color: "#56657a",
      axis_label_text_font: FONT, axis_label_text_font_size: "11px",
      axis_label_text_font_style: "normal",
    });
  }
}

function createSource(...columns) {
  return new Bokeh.ColumnDataSource({ data: Object.fromEntries(columns.map((c) => [c, []])) });
}

/** Maps each glyph property to the column of the same name. */
function bindColumns(source) {
  const fields = Object.keys(source.data).map((field) => [field, { field }]);
  return { source, ...Object.fromEntries(fields) };
}

function interpolatePalette(stops) {
  const channels = stops.map((hex) => [1, 3, 5].map((i) => parseInt(hex.slice(i, i + 2), 16)));
  return Array.from({ length: PALETTE_SIZE }, (_, index) => {
    const position = index / PALETTE_SIZE * (stops.length - 1);
    const [low, high] = channels.slice(Math.floor(position));
    return `rgb(${low.map((value, i) => Math.round(value + (high[i] - value) * (position % 1)))})`;
  });
}

/** Bilinear interpolation at a fractional cell index; NaN where most of the weight is missing. */
function sampleField(field, rowCount, columnCount, row, column) {
  const firstRow = Math.floor(row), firstColumn = Math.floor(column);
  let total = 0, weightSum = 0;
  for (let r = firstRow; r <= firstRow + 1; r++) {
    for (let c = firstColumn; c <= firstColumn + 1; c++) {
      const value = r < 0 || r >= rowCount || c < 0 || c >= columnCount
        ? NaN : field[r * columnCount + c];
      if (Number.isNaN(value)) continue;
      const weight = (1 - Math.abs(row - r)) * (1 - Math.abs(column - c));
      total += weight * value;
      weightSum += weight;
    }
  }
  return weightSum >= 0.25 ? total / weightSum : NaN;
}

class CurrentMap {
  /** `onClick` receives a latitude and a longitude. */
  constructor(element, onClick) {
    this.element = element;
    const wheel = new Bokeh.WheelZoomTool({ zoom_on_axis: false, maintain_focus: false });
    const plot = this.plot = Bokeh.Plotting.figure({
      x_range: new Bokeh.Range1d(), y_range: new Bokeh.Range1d(), sizing_mode: "stretch_both",
      tools: [new Bokeh.PanTool(), wheel], toolbar_location: null, min_border: 1,
      background_fill_color: "#a9b8c9", outline_line_color: null,
    });
    plot.toolbar.active_scroll = wheel;
    plot.xgrid.visible = plot.ygrid.visible = false;
    plot.below[0].ticker.desired_num_ticks = 4;
    styleAxes(plot);
    for (const [axis, hemispheres] of [[plot.xaxis, "EW"], [plot.yaxis, "NS"]]) {
      const code = `return (${formatDegrees})(tick, "${hemispheres}")`;
      axis.formatter = new Bokeh.CustomJSTickFormatter({ code });
    }

    this.mapper = new Bokeh.LinearColorMapper({
      palette: ["#000"], low: 0, high: 1, nan_color: "rgba(0,0,0,0)",
    });
    const sources = this.sources = {
      image: createSource("image", "x", "y", "dw", "dh"),
      lines: createSource("xs", "ys", "line_alpha"),
      heads: createSource("x", "y", "angle", "size", "fill_alpha"),
      land: createSource("xs", "ys"),
      eddies: createSource("xs", "ys", "line_color"),
      sites: createSource("x", "y"),
      labels: createSource("x", "y", "text"),
      point: createSource("x", "y"),
    };
    plot.image({ ...bindColumns(sources.image), color_mapper: this.mapper });
    this.lines = plot.multi_line({ ...bindColumns(sources.lines), line_width: 1.1 }).glyph;
    this.heads = plot.scatter({
      ...bindColumns(sources.heads), marker: "triangle", line_color: null,
    }).glyph;
    plot.multi_polygons({
      ...bindColumns(sources.land), fill_color: "#ece8de", line_color: "#a59f90", line_width: 0.6,
    });
    this.eddies = plot.multi_line({ ...bindColumns(sources.eddies), line_width: 2 });
    plot.scatter({
      ...bindColumns(sources.sites), size: 10, fill_color: "#fff", line_color: "#0d2b45",
      line_width: 2,
    });
    // Unlike Label and Title, the Text glyph never parses its text as TeX.
    plot.text({
      ...bindColumns(sources.labels), y_offset: -10, anchor: "bottom_center", padding: 3,
      border_radius: 3, background_fill_color: "#fff", background_fill_alpha: 0.9,
      text_color: "#16222f", text_font: FONT, text_font_size: "11px",
    });
    plot.scatter({
      ...bindColumns(sources.point), size: 13, fill_color: "#e5322d", line_color: "#fff",
      line_width: 2.5,
    });

    plot.on_event("tap", { execute: ({ x, y }) => onClick(y, x) });
    for (const property of [plot.properties.inner_width, plot.properties.inner_height]) {
      property.change.connect(() => this.#scheduleUpdate());
    }
    for (const range of [plot.x_range, plot.y_range]) {
      range.change.connect(() => this.#scheduleUpdate());
    }
  }

  /** Shows a run's coastline and sites. The view is kept if the box is the same. */
  async setRun(index) {
    const isSameBox = JSON.stringify(index.box) === JSON.stringify(this.index?.box);
    const { west, east, south, north } = index.box;
    this.index = index;
    this.frame = null;
    this.longitudeScale = Math.cos((south + north) / 2 * Math.PI / 180);
    this.element.style.aspectRatio = (east - west) * this.longitudeScale / (north - south);
    const x = index.sites.map((site) => this.wrapLongitude(site.longitude));
    const y = index.sites.map((site) => site.latitude);
    this.sources.sites.data = { x, y };
    this.sources.labels.data = { x, y, text: index.sites.map((site) => site.name) };
    this.sources.land.data = index.land.x.length
      ? { xs: [index.land.x], ys: [index.land.y] } : { xs: [], ys: [] };
    this.view = await (this.showing ??= Bokeh.Plotting.show(this.plot, this.element));
    if (!isSameBox) this.resetView();
  }

  wrapLongitude(longitude) {
    return longitude - 360 * Math.floor((longitude - this.index.box.west) / 360);
  }

  /** Draws one day. `limit` is the top of the colour scale, in m/s. */
  setFrame(frame, layerName, limit) {
    const layer = LAYERS[layerName];
    const [, rowCount, columnCount] = frame.shape;
    const [u, v, error] = Object.values(COMPONENT).map((component) => frame.values.subarray(
      component * rowCount * columnCount, (component + 1) * rowCount * columnCount));
    this.frame = { u, v, rowCount, columnCount };

    // Bokeh draws cells as squares, so the image is interpolated first.
    const field = layerName === "error" ? error : u.map((east, i) => Math.hypot(east, v[i]));
    const factor = Math.max(1, Math.floor(Math.sqrt(MAX_IMAGE_PIXELS / field.length)));
    const height = rowCount * factor, width = columnCount * factor;
    const pixels = new Float32Array(height * width).map((_, i) => sampleField(
      field, rowCount, columnCount,
      (Math.floor(i / width) + 0.5) / factor - 0.5, (i % width + 0.5) / factor - 0.5));
    const { west, east, south, north } = this.index.box;
    const { ndarray } = Bokeh.require("core/util/ndarray");
    this.mapper.setv({ palette: interpolatePalette(layer.stops), high: limit });
    this.sources.image.data = {
      image: [ndarray(pixels, { dtype: "float32", shape: [height, width] })],
      x: [west], y: [south], dw: [east - west], dh: [north - south],
    };
    this.lines.line_color = this.heads.fill_color = layer.flowColour;
    this.sources.eddies.data = {
      xs: frame.eddies.map((eddy) => [...eddy.x, eddy.x[0]]),
      ys: frame.eddies.map((eddy) => [...eddy.y, eddy.y[0]]),
      line_color: frame.eddies.map((eddy) => EDDY_COLOURS[eddy.polarity]),
    };
    this.#drawArrows();
  }

  setPoint(point) {
    this.sources.point.data = point
      ? { x: [point.longitude], y: [point.latitude] } : { x: [], y: [] };
  }

  /** Shows the whole region. */
  resetView() {
    const { west, east, south, north } = this.index.box;
    const { width, height } = this.view.frame.bbox;
    const degreesPerPixel = Math.max(
      (north - south) / height, (east - west) * this.longitudeScale / width);
    this.#setView((south + north) / 2, (west + east) / 2, degreesPerPixel);
  }

  zoomBy(factor) {
    const { x_range: x, y_range: y } = this.plot;
    const degreesPerPixel = (y.end - y.start) / this.view.frame.bbox.height / factor;
    this.#setView((y.start + y.end) / 2, (x.start + x.end) / 2, degreesPerPixel);
  }

  #setView(latitude, longitude, degreesPerPixel) {
    const { width, height } = this.view.frame.bbox;
    const halfHeight = degreesPerPixel * height / 2;
    const halfWidth = degreesPerPixel * width / 2 / this.longitudeScale;
    this.size = `${width} ${height}`;
    this.plot.x_range.setv({ start: longitude - halfWidth, end: longitude + halfWidth });
    this.plot.y_range.setv({ start: latitude - halfHeight, end: latitude + halfHeight });
  }

  #scheduleUpdate() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      const { width, height } = this.view?.frame.bbox ?? {};
      if (!width || !height) return;
      if (this.size !== `${width} ${height}`) this.zoomBy(1);  // restores the aspect ratio
      this.#drawArrows();
    }, 60);
  }

  /** Draws short streamlines on a lattice of screen positions, longer where the flow is faster. */
  #drawArrows() {
    if (!this.frame) return;
    const { u, v, rowCount, columnCount } = this.frame;
    const { west, east, south, north } = this.index.box;
    const { x_range: xRange, y_range: yRange } = this.plot;
    const dy = (yRange.end - yRange.start) / this.view.frame.bbox.height * ARROW_SPACING_PIXELS;
    const dx = dy / this.longitudeScale;
    if (!(dy > 0 && dy < Infinity)) return;
    const sampleVelocity = (x, y) => [u, v].map((field) => sampleField(field, rowCount, columnCount,
      (y - south) / (north - south) * rowCount - 0.5,
      (x - west) / (east - west) * columnCount - 0.5));
    const lines = { xs: [], ys: [], line_alpha: [] };
    const heads = { x: [], y: [], angle: [], size: [], fill_alpha: lines.line_alpha };
    for (let row = Math.floor(yRange.start / dy); row * dy < yRange.end; row++) {
      for (let column = Math.floor(xRange.start / dx); column * dx < xRange.end; column++) {
        const xs = [(column + (row & 1) / 2) * dx], ys = [row * dy];
        let [eastward, northward] = sampleVelocity(xs[0], ys[0]);
        const fraction = Math.min(Math.hypot(eastward, northward) / this.index.maxSpeed, 1);
        if (!(fraction > MIN_ARROW_SPEED_FRACTION)) continue;
        const step = (0.15 + Math.sqrt(fraction)) / ARROW_STEP_COUNT;
        let angle;
        while (xs.length <= ARROW_STEP_COUNT && !Number.isNaN(eastward + northward)) {
          angle = Math.atan2(northward, eastward);
          xs.push(xs.at(-1) + step * dx * Math.cos(angle));
          ys.push(ys.at(-1) + step * dy * Math.sin(angle));
          [eastward, northward] = sampleVelocity(xs.at(-1), ys.at(-1));
        }
        lines.xs.push(xs);
        lines.ys.push(ys);
        lines.line_alpha.push(Math.min(0.35 + fraction, 0.95));
        heads.x.push(xs.at(-1));
        heads.y.push(ys.at(-1));
        heads.angle.push(angle - Math.PI / 2);
        heads.size.push(3.5 + 3 * fraction);
      }
    }
    this.sources.lines.data = lines;
    this.sources.heads.data = heads;
  }
}
