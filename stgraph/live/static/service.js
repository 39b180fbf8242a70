// Requests to the service.

const PATIENCE = 30_000; // milliseconds

export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
export const hasToken = () => Boolean(sessionStorage.getItem("token"));
export const keepToken = (token) => sessionStorage.setItem("token", token.trim().replace(/[^!-~]/g, "?"));

/** A list repeats its parameter. If the service refuses, the error has a `status`; without one, nothing is known. */
export async function ask(path, parameters = {}, { method = "GET", patience = PATIENCE } = {}) {
  const query = Object.entries(parameters).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, value]));
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem("token")}` } : {};
  let response, content;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { method, headers, signal: AbortSignal.timeout(patience) });
    content = await response.json();
  } catch {
    throw new Error("the service does not answer");
  }
  if (!response.ok) throw Object.assign(new Error(content.error ?? response.statusText), { status: response.status });
  return content;
}

/** An answer that is kept up to date, one request at a time. `onChange` hears of new `data`, or of an `error`. */
export class Feed {
  constructor(path, onChange) {
    Object.assign(this, { path, onChange });
    this.reset();
  }

  /** For another subject: an answer that is still on its way is dropped. */
  reset() {
    Object.assign(this, { data: null, error: null, request: null, answered: null });
  }

  /** Call it at every poll. It asks again when the parameters or the `version` have changed, or after a failure. */
  async follow(parameters, version) {
    const key = JSON.stringify([parameters, version]);
    if (this.request || key === this.answered) return;
    const request = (this.request = ask(this.path, parameters));
    const outcome = await request.then((data) => ({ data, error: null, answered: key }), ({ message }) => ({ error: message }));
    if (request !== this.request) return;
    const repeated = outcome.error && outcome.error === this.error;
    Object.assign(this, { answered: null, ...outcome, request: null });
    if (!repeated) this.onChange();
  }
}
