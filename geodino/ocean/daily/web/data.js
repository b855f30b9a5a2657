// Loading the files that view.py writes, and formatting their values.

const MISSING = -32768;
const MILLISECONDS_PER_DAY = 86400000;
const COMPONENT = { east: 0, north: 1, error: 2 };
const COMPASS = ["north", "north-east", "east", "south-east", "south", "south-west", "west",
  "north-west"];

const manifest = JSON.parse(document.getElementById("manifest").textContent);
const UNITS = { "knots": { symbol: "kn", size: manifest.knot }, "m/s": { symbol: "m/s", size: 1 } };

// Each data script calls this with its content.
window.geodinoData = (content) => { document.currentScript.content = content; };

/** The data files of one run, each loaded on first use. */
class RunData {
  #requests = new Map();

  constructor(region, run) {
    this.region = region;
    this.run = run;
  }

  load(name) {
    if (!this.#requests.has(name)) {
      const url = `${this.region.name}/${this.run.start}/view/${name}.js?${this.run.version}`;
      const request = loadScript(url).then(async (content) =>
        content.values ? { ...content, ...await decodeArray(content.values) } : content);
      request.catch(() => this.#requests.delete(name));
      this.#requests.set(name, request);
    }
    return this.#requests.get(name);
  }

  /** Returns the grid cell at a position with its daily values in m/s, or null outside the grid. */
  async loadSeries(latitude, longitude) {
    const index = await this.load("index");
    const { west, east, south, north } = index.box;
    if (longitude < west || longitude > east || latitude < south || latitude > north) return null;
    const row = findNearest(index.latitude, latitude);
    const column = findNearest(index.longitude, longitude);
    const size = index.tileCells;
    const { values, shape: [, componentCount, rowCount, columnCount] } =
      await this.load(`series-${Math.floor(row / size)}-${Math.floor(column / size)}`);
    const days = index.dates.map((date, lead) => {
      const [u, v, error] = Object.values(COMPONENT).map((component) => values[
        ((lead * componentCount + component) * rowCount + row % size) * columnCount + column % size]);
      const direction = (Math.atan2(u, v) * 180 / Math.PI + 360) % 360;
      return { date, speed: Math.hypot(u, v), direction, error };
    });
    return { latitude: index.latitude[row], longitude: index.longitude[column], days };
  }
}

function loadScript(url) {
  return new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = url;
    script.onload = () => { resolve(script.content); script.remove(); };
    script.onerror = () => { reject(new Error(`Cannot load ${url}`)); script.remove(); };
    document.head.append(script);
  });
}

async function decodeArray({ data, shape, resolution }) {
  const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const counts = new Int16Array(await new Response(stream).arrayBuffer());
  const values = new Float32Array(counts.length);
  counts.forEach((count, i) => { values[i] = count === MISSING ? NaN : count * resolution; });
  return { shape, values };
}

function findNearest(axis, target) {
  return axis.reduce((best, value, index) =>
    Math.abs(value - target) < Math.abs(axis[best] - target) ? index : best, 0);
}

function formatDate(date, options = { weekday: "short" }) {
  const format = { day: "numeric", month: "short", timeZone: "UTC", ...options };
  return new Date(date).toLocaleString("en-GB", format);
}

function formatSpeed(speed, units) {
  return `${(speed / units.size).toFixed(2)} ${units.symbol}`;
}

/** `hemispheres` is "NS" or "EW". Self-contained, since Bokeh's tick formatter takes its source. */
function formatDegrees(degrees, hemispheres) {
  const wrapped = degrees - 360 * Math.round(degrees / 360);
  return `${Number(Math.abs(wrapped).toFixed(3))}°${hemispheres[wrapped < 0 ? 1 : 0]}`;
}
