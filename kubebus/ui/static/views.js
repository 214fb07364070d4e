// Each view is a function from data to elements.

import { age, clock, html } from "./dom.js";
import { plot } from "./plot.js";

export const STATES = ["failing", "progressing", "healthy"];
const MAX_TIMELINE = 100;

const badge = (health, text = health) => html("span", { class: `badge ${health}` }, text);
const muted = (...content) => html("span", { class: "muted" }, content);
const note = (text) => text && html("p", { class: "note" }, text);
const section = (title, ...content) => html("section", {}, html("h2", {}, title), content);
const list = (name, rows) => html("ul", { class: `rows ${name}` }, rows);
const cause = (text) => html("span", { class: "cause" }, text);
const fullName = (row) => (row.namespace ? `${row.namespace}/${row.name}` : row.name);
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const stateRow = (each, name) =>
  html("li", {}, badge(each.health), html("span", { class: "name" }, name), each.cause && cause(each.cause));

export const pathOf = (id) => `objects/${id.split("/").filter(Boolean).map(encodeURIComponent).join("/")}`;

function facts(values) {
  const pairs = Object.entries(values).filter(([, value]) => value !== "");
  return html("span", { class: "facts" }, pairs.map(([name, value]) => html("span", {}, muted(name), " ", `${value}`)));
}

const columns = (row) =>
  facts(Object.fromEntries(Object.entries(row.columns).map(([name, cell]) => [name.toLowerCase(), cell])));

export function totals(counts, chosen) {
  return STATES.map((state) =>
    html(
      "button",
      { class: `total ${counts[state] ? state : ""}`, "data-health": state, "aria-pressed": chosen === state },
      html("strong", {}, counts[state].toLocaleString()),
      state,
    ),
  );
}

export function objects(rows, limit, hasAny, services) {
  const failing = services.filter((service) => service.health !== "healthy");
  const link = html("a", { href: "#/services" }, plural(failing.length, "service"));
  const names = failing.map((service) => service.name).join(", ");
  const items = rows.slice(0, limit).map((row) =>
    html(
      "li",
      { "data-id": row.id },
      badge(row.health),
      html("span", { class: "name" }, html("a", { href: `#/${pathOf(row.id)}` }, fullName(row)), muted(row.kind)),
      columns(row),
      html("time", { class: "muted", title: `Changed at ${row.changed}` }, age(row.changed)),
      row.cause && cause(row.cause),
    ),
  );
  const empty = hasAny ? "No object matches." : "The status feed has no objects yet.";
  return [
    html("div", {}, failing.length > 0 && list("short", [stateRow({ health: "failing", cause: names }, link)])),
    items.length ? list("objects", items) : note(empty),
    rows.length > limit && html("button", { id: "more" }, `Show more of ${(rows.length - limit).toLocaleString()}`),
  ];
}

function serviceRow(service) {
  const line = (replica) =>
    html(
      "span",
      { class: "replica" },
      html("code", {}, replica.name),
      facts({
        state: replica.state,
        shards: replica.shards.length,
        queued: replica.queued,
        lag: `${replica.lagSeconds.toFixed(1)} s`,
      }),
    );
  return html(
    "li",
    { "data-service": service.name },
    badge(service.health),
    html("span", { class: "name" }, service.name, muted(plural(service.count, "replica"))),
    html("span", { class: "replicas" }, (service.replicas ?? []).map(line)),
    service.cause && cause(service.cause),
  );
}

export function services(feed) {
  const view = (each) =>
    html(
      "li",
      {},
      badge({ failed: "failing", syncing: "progressing" }[each.state] ?? "healthy", each.state),
      html("span", { class: "name" }, each.resource, muted(each.name)),
      facts({ objects: each.objects ?? 0 }),
      each.message && cause(each.message),
    );
  return [
    section("Services", note(feed.note), list("services", feed.services.map(serviceRow))),
    feed.views.length > 0 && section("Mirrored views", list("services", feed.views.map(view))),
  ];
}

export function clusters({ clusters, feeds }) {
  if (!clusters.length) return [note("No placement on the feed has picked a cluster.")];
  const row = (each) => stateRow(each, html("a", { href: `#/${pathOf(each.id)}` }, each.name));
  return clusters.map(({ name, count, objects }) =>
    section(
      [
        feeds.includes(name) ? html("a", { href: `?${new URLSearchParams({ cluster: name })}#/` }, name) : name,
        " ",
        muted(plural(count, "placement")),
      ],
      list("short", objects.map(row)),
      count > objects.length && note(`${count - objects.length} more are not shown.`),
    ),
  );
}

export function object(details, width) {
  const row = details.object;
  const condition = (each) =>
    stateRow(
      { health: each.health, cause: [each.reason, each.message].filter(Boolean).join(": ") },
      [`${each.type}=${each.status}`, each.lastTransitionTime && muted(`for ${age(each.lastTransitionTime)}`)],
    );
  const wait = ({ subjects, blocker, since }) =>
    html(
      "li",
      { title: subjects.join(", ") },
      subjects.length > 0 && html("strong", {}, subjects[0], subjects.length > 1 && ` and ${subjects.length - 1} more`, ": "),
      blocker,
      since && muted(` for ${age(since)}`),
    );
  const step = (each) =>
    html(
      "li",
      { class: each.health },
      html("time", { title: each.time }, clock(each.time)),
      html("span", {}, each.changes.map((change) => html("span", { class: "change" }, change))),
    );
  const steps = details.timeline.slice(-MAX_TIMELINE).reverse();
  const figure = plot(details.rollout, width);
  return [
    html("div", { class: "title" }, html("h1", {}, fullName(row)), badge(row.health), muted(row.kind), columns(row)),
    html("div", {}, note(details.note)),
    html("div", {}, details.waiting.length > 0 && section("Waiting for", html("ul", { class: "waits" }, details.waiting.map(wait)))),
    html("div", {}, figure && section("Last rollout", figure)),
    html(
      "div",
      { class: "halves" },
      html(
        "div",
        {},
        section("Conditions", details.conditions.length ? list("short", details.conditions.map(condition)) : note("It has none.")),
        details.clusters.length > 0 && section("Clusters", list("short", details.clusters.map((each) => stateRow(each, each.name)))),
        section("Status", facts(details.fields)),
      ),
      section(
        "Timeline",
        steps.length ? html("ol", { class: "timeline" }, steps.map(step)) : note("The history has no change of it."),
        details.timeline.length > MAX_TIMELINE && note("The command kubebus history shows earlier changes."),
      ),
    ),
  ];
}

export const missing = () => [note("The status feed has no such object. It may have been deleted.")];
