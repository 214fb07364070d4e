// Talks to `kubebus ui`. It reads events with fetch, because EventSource cannot send the token.

const SILENT_MS = 8000;
const RETRY_MS = 1000;

// The page shows the cluster that its own URL names, or else the server's.
const cluster = new URLSearchParams(location.search).get("cluster");
const query = cluster ? `?${new URLSearchParams({ cluster })}` : "";

export class Unauthorized extends Error {}

export const setToken = (token) => sessionStorage.setItem("token", token.trim());

// The token comes in the URL's fragment, which is never sent, and is then taken out of the history.
export function takeTokenFromUrl() {
  if (!location.hash.startsWith("#token=")) return;
  setToken(location.hash.slice("#token=".length));
  history.replaceState(null, "", "#/");
}

async function request(path, signal) {
  const token = (sessionStorage.getItem("token") ?? "").replace(/[^!-~]/g, "");
  const response = await fetch(`api/${path}${query}`, { signal, headers: { Authorization: `Bearer ${token}` } });
  if (response.status === 401) throw new Unauthorized();
  if (!response.ok && response.status !== 404) throw new Error(await response.text());
  return response;
}

// Returns null if there is no such object.
export async function get(path) {
  const response = await request(path, AbortSignal.timeout(3 * SILENT_MS));
  return response.ok ? response.json() : null;
}

async function read(path, onEvent) {
  const aborter = new AbortController();
  let timer = setTimeout(() => aborter.abort(), SILENT_MS);
  try {
    const response = await request(path, aborter.signal);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let unread = "", chunk; !(chunk = await reader.read()).done; ) {
      clearTimeout(timer);
      timer = setTimeout(() => aborter.abort(), SILENT_MS);
      const events = (unread + chunk.value).split("\n\n");
      unread = events.pop();
      for (const [name, data] of events.map((event) => event.split("\n"))) {
        onEvent(name.slice("event: ".length), JSON.parse(data.slice("data: ".length)));
      }
    }
  } finally {
    clearTimeout(timer);
    aborter.abort();
  }
}

export async function follow(path, onEvent, onLost) {
  for (;;) {
    onLost(await read(path, onEvent).catch((error) => error));
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
