// Calls to the service. Paths are relative, so that a proxy may put it under a prefix.

const TIMEOUT_MS = 30_000;

export class Refusal extends Error {
  constructor(status, { message, cause }) {
    super(cause ? `${message} ${cause}` : message);
    Object.assign(this, { status, detail: cause ?? message });
  }
}

export const getToken = () => sessionStorage.getItem("token");
export const setToken = (token) => sessionStorage.setItem("token", token);
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** A path with those of the fields that have a value. */
export function withQuery(path, fields) {
  return `${path}?${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

/** GET, or POST if there is a body. Resolves to a response that is no failure. */
export async function request(path, { body, token = getToken(), signal = AbortSignal.timeout(TIMEOUT_MS) } = {}) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    signal,
  });
  if (!response.ok) throw new Refusal(response.status, (await response.json()).error);
  return response;
}

/** An integer past 2^53, such as an item's id, would be rounded. */
function keepingDigits(_, value, { source } = {}) {
  return source && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value;
}

/** The same for a route that answers in JSON. Resolves to the answer's `data`. */
export async function call(path, body) {
  const { data } = JSON.parse(await (await request(path, { body })).text(), keepingDigits);
  if (data?.action === "rejected") throw new Refusal(400, { message: data.error });
  return data;
}

/** Resolves to null if the route answers 404. */
export function callIfFound(path, body) {
  return call(path, body).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

export function explain(error) {
  return error instanceof Refusal ? error.message : "The REST service does not answer.";
}
