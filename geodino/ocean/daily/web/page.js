// The page's state and controls. Text from the configuration is only ever set as text.

const PLAY_INTERVAL_MILLISECONDS = 700;
const STALE_DAYS = 2;
const SUMMARY_LEAD_DAYS = 7;
const STATUS_LABELS = { alert: "Likely above limit", watch: "May exceed limit", clear: "Below limit" };
const TRUTH_LABELS = { maps: "current maps", tracks: "sea level tracks", drifters: "drifting buoys" };
const CENTIMETRES = { symbol: "cm", size: 0.01 };

const getElement = (id) => document.getElementById(id);
const getChoice = (name) => document.querySelector(`[name=${name}]:checked`).value;
const getUnits = () => UNITS[getChoice("units")];
const state = { region: null, data: null, index: null, position: null, point: null, timer: null };
const currentMap = new CurrentMap(getElement("map"), (latitude, longitude) =>
  enqueueUpdate(() => selectPosition({ latitude, longitude })));

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function addNotice(text, kind = "") {
  getElement("notices").append(createElement("p", { className: `notice ${kind}` }, text));
}

// Updates run in order, so that a slow download never draws over a later choice.
let updateQueue = Promise.resolve(), pendingUpdateCount = 0;
function enqueueUpdate(update) {
  pendingUpdateCount++;
  document.body.ariaBusy = "true";
  updateQueue = updateQueue.then(update).catch((error) => {
    stopPlaying();
    addNotice("Part of the forecast could not be loaded. Reload the page.", "failure");
    console.error(error);
  }).finally(() => { document.body.ariaBusy = String(--pendingUpdateCount > 0); });
}

/** Shows the region and start day in the URL's fragment, as in #kuroshio/2026-08-02. */
async function showLocation() {
  const [name, start] = location.hash.slice(1).split("/");
  const { regions } = manifest;
  const region = regions.find((each) => each.name === name)
    ?? regions.find((each) => each.runs.length) ?? regions[0];
  const run = region.runs.find((each) => each.start === start) ?? region.runs[0];
  if (region !== state.region) state.position = null;
  state.region = region;
  state.data = state.index = null;
  stopPlaying();
  showHeading(region, run);
  if (!run) return;
  state.data = new RunData(region, run);
  state.index = await state.data.load("index");
  getElement("lead").max = state.index.dates.length - 1;
  document.querySelector("[value=error]").parentElement.hidden = !state.index.maxError;
  if (!state.index.maxError) document.querySelector("[value=speed]").checked = true;
  if (state.index.isAnomaly) addNotice("These are departures from the mean current, not the current.");
  showDownloads(region, run);
  listScorecards(region);
  await currentMap.setRun(state.index);
  await showValues();
}

function showHeading(region, run) {
  document.querySelector("main").hidden = false;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = String(link.dataset.region === region.name);
  }
  for (const element of document.querySelectorAll(".forecast")) element.hidden = !run;
  getElement("region-title").textContent = region.title;
  for (const id of ["notices", "issued", "age", "credit"]) getElement(id).replaceChildren();
  if (region.failure) addNotice(region.failure, "failure");
  for (const notice of region.notices) addNotice(notice);
  if (!run) return addNotice("No forecast yet.");

  const time = formatDate(run.issued_at, { year: "numeric", hour: "2-digit", minute: "2-digit" });
  const ageDays = Math.floor((Date.now() - Date.parse(run.start)) / MILLISECONDS_PER_DAY);
  getElement("issued").textContent = `Issued ${time} UTC${run.issue > 1 ? ` (issue ${run.issue})` : ""}`
    + ` · Observations up to ${formatDate(run.start, { year: "numeric" })}`;
  getElement("age").textContent =
    ageDays < 1 ? "(today)" : `(${ageDays} day${ageDays > 1 ? "s" : ""} old)`;
  getElement("age").classList.toggle("stale", ageDays > STALE_DAYS);
  getElement("credit").textContent = run.credit;
  getElement("runs").replaceChildren(...region.runs.map((each, index) => new Option(
    formatDate(each.start, { year: "numeric" }) + (index ? "" : " (latest)"),
    each.start, false, each === run)));
  if (run !== region.runs[0]) addNotice("This is an earlier forecast. A newer one is available.");
  else if (!run.is_complete) addNotice("Provisional: the last day's observations are incomplete.");
  if (run.caught_up) addNotice("This forecast was made afterwards, and is not scored.");
  if (run.rejections) addNotice(`Quality control rejected observations: ${run.rejections}.`);
}

function showDownloads(region, run) {
  getElement("downloads").replaceChildren(...run.downloads.map((file) => {
    const download = `geodino_${region.name}_${run.start}.${file.url.split(".").pop()}`;
    const size = file.bytes < 1e6
      ? `${Math.ceil(file.bytes / 1e3)} kB` : `${(file.bytes / 1e6).toFixed(1)} MB`;
    return createElement("li", {},
      createElement("a", { href: `${file.url}?${run.version}`, download }, file.format),
      createElement("span", { className: "muted" }, size));
  }));
}

/** Draws everything that depends on the units. */
async function showValues() {
  if (!state.index) return;
  await Promise.all([showSites(), showDay(), showScorecard()]);
  await selectPosition(state.position);
}

async function showSites() {
  getElement("sites").querySelectorAll(".chart").forEach(removeChart);
  getElement("sites").replaceChildren(...state.index.sites.map(createSiteCard));
  const bands = [(day) => [day.speed_p05, day.speed_p95], (day) => [day.speed_p25, day.speed_p75]];
  await Promise.all(state.index.sites.map((site, index) => site.days.length && showSpeedChart(
    getElement("sites").children[index].querySelector(".chart"),
    site.days, bands, site.threshold, getUnits())));
}

function createSiteCard(site) {
  const onclick = () => enqueueUpdate(async () => {
    const longitude = currentMap.wrapLongitude(site.longitude);
    await selectPosition({ latitude: site.latitude, longitude });
    getElement("map").scrollIntoView({ block: "center" });
  });
  const hidden = !site.days.length;
  return createElement("article", { className: "card site" },
    createElement("div", { className: "row" },
      createElement("h3", {}, createElement("button", { onclick, title: "Show on the map" }, site.name)),
      createElement("span", { className: `status ${site.status}` }, STATUS_LABELS[site.status] ?? "")),
    createElement("p", { className: "sentence" }, site.sentences[getChoice("units")]),
    createElement("div", { className: "chart", hidden }),
    createElement("p", { className: "muted", hidden },
      `Shading: 50% and 90% ranges.${site.threshold ? " Dashed: the limit." : ""}`));
}

async function showDay() {
  if (!state.index) return;
  const lead = getElement("lead").valueAsNumber, units = getUnits();
  const layerName = getChoice("layer"), layer = LAYERS[layerName];
  // A limit whose quarters are round numbers in the chosen units.
  const quarter = state.index[layer.limit] / units.size / 4;
  const magnitude = 10 ** Math.floor(Math.log10(quarter));
  const step = magnitude * [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((n) => n * magnitude >= 0.95 * quarter);
  currentMap.setFrame(await state.data.load(`map-${lead}`), layerName, 4 * step * units.size);
  getElement("legend-title").textContent = `${layer.title} (${units.symbol})`;
  getElement("legend-bar").style.background = `linear-gradient(to right, ${layer.stops})`;
  getElement("legend-ticks").replaceChildren(...[0, 1, 2, 3, 4].map((tick) =>
    createElement("span", {}, String(Number((tick * step).toPrecision(3))))));
  getElement("valid").value = `${formatDate(state.index.dates[lead])} · day\u00a0${lead}`;
  showPointValue();
}

async function selectPosition(position) {
  state.position = position;
  const point = state.point =
    position && await state.data.loadSeries(position.latitude, position.longitude);
  currentMap.setPoint(point);
  showPointValue();
  const chart = getElement("point-chart");
  chart.hidden = !point?.days.some((day) => isFinite(day.speed));
  if (chart.hidden) return removeChart(chart);
  const band = (day) => [Math.max(day.speed - day.error, 0), day.speed + day.error];
  await showSpeedChart(chart, point.days, [band], null, getUnits());
}

function showPointValue() {
  const { point } = state, units = getUnits();
  const day = point?.days[getElement("lead").valueAsNumber];
  getElement("point-position").textContent = point
    ? `${formatDegrees(point.latitude, "NS")} ${formatDegrees(point.longitude, "EW")}` : "Any position";
  let text = "Click or tap the sea to see the forecast there.";
  if (day && !isFinite(day.speed)) {
    text = "There is no forecast here: it is land, or too far from any observation.";
  } else if (day) {
    const heading = COMPASS[Math.round(day.direction / 45) % COMPASS.length];
    text = `${formatDate(day.date)}: ${formatSpeed(day.speed, units)} towards the ${heading}`
      + ` (${Math.round(day.direction) % 360}°).`
      + (isFinite(day.error) ? ` Expected error ±${formatSpeed(day.error, units)}, shaded.` : "");
  }
  getElement("point-value").textContent = text;
}

function listScorecards(region) {
  const [current] = region.scorecards;
  getElement("score-table").href = `${region.name}/scorecard.csv`;
  getElement("scorecards").hidden = region.scorecards.length < 2;
  getElement("scorecards").replaceChildren(...region.scorecards.map((scorecard) => new Option([
    `Against ${TRUTH_LABELS[scorecard.truth] ?? scorecard.truth}`,
    scorecard.model_hash !== current.model_hash && `earlier model (${scorecard.model_hash})`,
    scorecard.bbox !== current.bbox && `earlier area (${scorecard.bbox})`,
  ].filter(Boolean).join(", "))));
}

async function showScorecard() {
  const scorecard = state.region.scorecards[getElement("scorecards").selectedIndex];
  getElement("score-details").hidden = !scorecard;
  if (!scorecard) {
    getElement("score-summary").textContent = "No forecast has been checked against observations yet.";
    return;
  }
  const units = scorecard.truth === "tracks" ? CENTIMETRES : getUnits();
  const index = findNearest(scorecard.lead, SUMMARY_LEAD_DAYS);
  const lead = scorecard.lead[index], count = scorecard.forecasts[index];
  const change = Math.round(100 * (scorecard.rmse[index] / scorecard.persistence_rmse[index] - 1));
  let comparison = `${Math.abs(change)}% ${change < 0 ? "smaller" : "larger"} than`;
  if (!isFinite(change)) comparison = "no smaller than";
  else if (change === 0) comparison = "about the same as";
  getElement("score-summary").textContent = `${lead} day${lead > 1 ? "s" : ""} ahead, the typical`
    + ` error was ${formatSpeed(scorecard.rmse[index], units)}, ${comparison} that of assuming no`
    + ` change (${count} forecast${count > 1 ? "s" : ""}, checked against`
    + ` ${TRUTH_LABELS[scorecard.truth] ?? scorecard.truth}).`;
  await showScoreChart(getElement("score-chart"), scorecard, units);
}

function startPlaying() {
  const slider = getElement("lead");
  getElement("play").textContent = "Pause";
  state.timer = setInterval(() => {
    if (pendingUpdateCount) return;
    slider.value = (slider.valueAsNumber + 1) % (Number(slider.max) + 1);
    enqueueUpdate(showDay);
  }, PLAY_INTERVAL_MILLISECONDS);
}

function stopPlaying() {
  clearInterval(state.timer);
  state.timer = null;
  getElement("play").textContent = "Play";
}

function showEddies() {
  currentMap.eddies.visible = getElement("eddies").checked;
  getElement("eddy-key").hidden = !getElement("eddies").checked;
}

let isDayQueued = false;
getElement("lead").oninput = () => {
  stopPlaying();
  if (isDayQueued) return;  // a drag draws only the slider's latest position
  isDayQueued = true;
  enqueueUpdate(() => { isDayQueued = false; return showDay(); });
};
getElement("play").onclick = () => (state.timer ? stopPlaying() : startPlaying());
getElement("layer").onchange = () => enqueueUpdate(showDay);
getElement("units").onchange = () => enqueueUpdate(showValues);
getElement("scorecards").onchange = () => enqueueUpdate(showScorecard);
getElement("eddies").onchange = showEddies;
getElement("runs").onchange = ({ target }) => {
  // The latest forecast has no date in its URL, so that a bookmark follows it.
  location.hash = state.region.name + (target.selectedIndex ? `/${target.value}` : "");
};
getElement("zoom-in").onclick = () => currentMap.zoomBy(2);
getElement("zoom-out").onclick = () => currentMap.zoomBy(0.5);
getElement("zoom-reset").onclick = () => currentMap.resetView();
window.onhashchange = () => enqueueUpdate(showLocation);

document.querySelector(`[name=units][value="${manifest.units}"]`).checked = true;
showEddies();
enqueueUpdate(showLocation);
