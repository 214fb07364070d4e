// Holds the page's state, follows the server, and draws the view that the URL names.

import { Unauthorized, follow, get, setToken, takeTokenFromUrl } from "./api.js";
import { html, update } from "./dom.js";
import * as views from "./views.js";

const PAGE_SIZE = 100;
const FETCH_EVERY_MS = 1000;
const REFETCH_MS = 5000;

const byId = (id) => document.getElementById(id);
const rows = new Map();
const state = {
  feed: null,
  lost: "",
  needsToken: false,
  health: "",
  limit: PAGE_SIZE,
  // What the view of one object, or of the clusters, last fetched.
  fetched: { path: "", data: undefined, at: 0, isOutdated: false },
};

const route = () => location.hash.replace(/^#\/?/, "");
const needsFetch = (path) => path === "clusters" || path.startsWith("objects/");

function onEvent(name, data) {
  Object.assign(state, { lost: "", needsToken: false });
  if (name === "feed") {
    state.feed = data;
  } else {
    if (data.isList) rows.clear();
    for (const row of data.rows) rows.set(row.id, row);
    for (const id of data.removed) rows.delete(id);
    const ids = [...data.rows.map((row) => row.id), ...data.removed];
    const isShown = (id) => route() === "clusters" || route() === views.pathOf(id);
    state.fetched.isOutdated ||= data.isList || ids.some(isShown);
  }
  drawSoon();
}

function onLost(error) {
  state.needsToken = error instanceof Unauthorized;
  state.lost = "kubebus ui does not answer, and the page keeps trying";
  drawSoon();
}

let isFetching = false;

async function fetchIfDue() {
  const [path, { fetched }] = [route(), state];
  const waited = Date.now() - fetched.at;
  const isDue = path !== fetched.path || waited > (fetched.isOutdated ? FETCH_EVERY_MS : REFETCH_MS);
  if (isFetching || state.lost || !needsFetch(path) || !isDue) return;
  isFetching = true;
  state.fetched = { path, data: path === fetched.path ? fetched.data : undefined, at: Date.now(), isOutdated: false };
  try {
    state.fetched.data = await get(path);
  } catch {
    state.fetched.isOutdated = true;
  }
  isFetching = false;
  drawSoon();
}

function objectList() {
  const [words, resource] = [byId("search").value.toLowerCase().split(/\s+/), byId("kinds").value];
  const kinds = new Map();
  const groups = Object.fromEntries(views.STATES.map((health) => [health, []]));
  for (const row of rows.values()) {
    kinds.set(row.resource, row.kind);
    row.text ??= `${row.namespace}/${row.name} ${row.kind} ${row.cause}`.toLowerCase();
    if ((!resource || row.resource === resource) && words.every((word) => row.text.includes(word))) {
      groups[row.health].push(row);
    }
  }
  const options = [...kinds].sort().map(([value, kind]) => html("option", { value }, `${kind} (${value})`));
  update(byId("kinds"), [html("option", { value: "" }, "All kinds"), options]);
  byId("kinds").value = kinds.has(resource) ? resource : "";
  const counts = Object.fromEntries(views.STATES.map((health) => [health, groups[health].length]));
  update(byId("totals"), views.totals(counts, state.health));
  const shown = views.STATES.filter((health) => !state.health || health === state.health);
  const sorted = shown.flatMap((health) => groups[health].sort((a, b) => (a.id < b.id ? -1 : 1)));
  return views.objects(sorted, state.limit, rows.size > 0, state.feed.services);
}

function currentView(path) {
  if (state.needsToken || !state.feed) return [];
  if (path === "services") return views.services(state.feed);
  if (!needsFetch(path)) return objectList();
  const data = state.fetched.path === path ? state.fetched.data : undefined;
  if (!data) return data === null ? views.missing() : [];
  return path === "clusters" ? views.clusters(data) : views.object(data, byId("view").clientWidth - 26);
}

function drawFeeds(names) {
  const select = byId("feeds");
  select.hidden = names.length < 2;
  byId("cluster").hidden = !select.hidden;
  if (select.dataset.names === String(names)) return;
  select.dataset.names = names;
  update(select, names.map((value) => html("option", { value }, value)));
  select.value = state.feed?.cluster;
}

function draw() {
  const path = route();
  const tab = ["services", "clusters"].includes(path) ? path : "";
  const stale = state.needsToken ? "" : state.lost || state.feed?.stale || "";
  byId("stale").hidden = !stale;
  update(byId("stale"), [new Text(`This page is stale: ${stale}.`)]);
  const [health, label] = stale ? ["failing", "stale"] : state.feed && !state.lost ? ["healthy", "live"] : ["progressing", "connecting"];
  Object.assign(byId("connection"), { className: `badge ${health}`, textContent: label });
  document.body.classList.toggle("stale", Boolean(stale));
  byId("cluster").textContent = state.feed?.cluster ?? "";
  drawFeeds(state.feed?.feeds ?? []);
  byId("login").hidden = !state.needsToken;
  byId("filters").hidden = state.needsToken || !state.feed || Boolean(tab) || needsFetch(path);
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current", link.hash === `#/${tab}` ? "page" : "false");
  }
  update(byId("view"), currentView(path));
  fetchIfDue();
}

let isScheduled = false;

function drawSoon() {
  if (isScheduled) return;
  isScheduled = true;
  requestAnimationFrame(() => {
    isScheduled = false;
    draw();
  });
}

function refilter() {
  state.limit = PAGE_SIZE;
  drawSoon();
}

byId("feeds").addEventListener("change", ({ target }) => {
  location.assign(`?${new URLSearchParams({ cluster: target.value })}#/`);
});
byId("filters").addEventListener("input", refilter);
byId("totals").addEventListener("click", ({ target }) => {
  const health = target.closest("button")?.dataset.health;
  if (health) state.health = state.health === health ? "" : health;
  refilter();
});
byId("view").addEventListener("click", ({ target }) => {
  if (target.id === "more") state.limit += 5 * PAGE_SIZE;
  drawSoon();
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value);
  event.target.reset();
});
addEventListener("hashchange", () => {
  takeTokenFromUrl();
  drawSoon();
});
addEventListener("resize", drawSoon);
setInterval(drawSoon, FETCH_EVERY_MS);
takeTokenFromUrl();
follow("rows", onEvent, onLost);
